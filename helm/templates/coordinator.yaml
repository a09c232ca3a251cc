{{- define "icewake.coordinatorContainer" -}}
command: [icewake, serve]
args:
  - --host=0.0.0.0
  - --port={{ include "icewake.port" "http" }}
  - --metrics-port={{ include "icewake.port" "metrics" }}
ports:
  - {name: http, containerPort: {{ include "icewake.port" "http" }}}
  - {name: metrics, containerPort: {{ include "icewake.port" "metrics" }}}
{{ include "icewake.probes" "http" }}
lifecycle:
  {{- /* Requests keep coming until every node has heard that the pod is stopping. */}}
  preStop:
    exec: {command: [sleep, "5"]}
{{- end }}

{{- $own := .Values.coordinator }}
{{- $selector := include "icewake.selector" (list . "coordinator") }}
{{- if not .Values.maintenance }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icewake.metadata" (list . "coordinator" "coordinator") | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    {{- /* The grace covers the pause above, 26 seconds for requests, and the scheduler's last pass. */}}
    {{- include "icewake.pod" (dict
      "root" .
      "own" $own
      "selector" $selector
      "container" (include "icewake.coordinatorContainer" .)
      "env" (list (dict "name" "ICEWAKE_QUERY_SLOTS" "value" (toString $own.querySlots)))
      "graceSeconds" 60
    ) | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "icewake.metadata" (list . "coordinator" "api") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if $own.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "icewake.metadata" (list . "coordinator" "coordinator") | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- /* With Redis down no pod is ready, and that must not hold up a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
