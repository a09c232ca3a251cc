# The `spec` of each custom kind that the chart renders: those fields of the operator's API that it has a use for, with
# the types that the operator gives them, and all that it requires. The API server refuses any other field.

# KubeRay 1.6
ray.io/v1/RayCluster:
  type: object
  required: [headGroupSpec]
  properties:
    upgradeStrategy:
      type: object
      properties:
        type: {type: string, enum: [Recreate, None]}
    headGroupSpec:
      type: object
      required: [template]
      properties:
        rayStartParams: &strings {type: object, additionalProperties: {type: string}}
        # Checked as a pod.
        template: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
    workerGroupSpecs:
      type: array
      items:
        type: object
        required: [groupName, minReplicas, maxReplicas, template]
        properties:
          groupName: {type: string}
          replicas: {type: integer}
          minReplicas: {type: integer}
          maxReplicas: {type: integer}
          rayStartParams: *strings
          template: *any

# KEDA 2
keda.sh/v1alpha1/ScaledObject:
  type: object
  required: [scaleTargetRef, triggers]
  properties:
    scaleTargetRef: &named
      type: object
      required: [name]
      properties:
        name: {type: string}
    minReplicaCount: {type: integer}
    maxReplicaCount: {type: integer}
    advanced:
      type: object
      properties:
        horizontalPodAutoscalerConfig: *named
    triggers:
      type: array
      items:
        type: object
        required: [type, metadata]
        properties:
          type: {type: string}
          metadata: *strings
          authenticationRef: *named

# The Prometheus operator
monitoring.coreos.com/v1/ServiceMonitor:
  type: object
  required: [endpoints, selector]
  properties:
    jobLabel: {type: string}
    selector:
      type: object
      properties:
        matchLabels: *strings
    endpoints:
      type: array
      items:
        type: object
        properties:
          port: {type: string}
          interval: &duration {type: string, pattern: "^([0-9]+[dhms])+$"}

monitoring.coreos.com/v1/PrometheusRule:
  type: object
  properties:
    groups:
      type: array
      items:
        type: object
        required: [name]
        properties:
          name: {type: string}
          interval: *duration
          rules:
            type: array
            items:
              type: object
              required: [expr]
              properties:
                alert: {type: string}
                record: {type: string}
                expr: {x-kubernetes-int-or-string: true}
                for: *duration
                keep_firing_for: *duration
                labels: *strings
                annotations: *strings
