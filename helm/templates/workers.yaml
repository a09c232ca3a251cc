{{/* Takes (list WAREHOUSE VALUES). */}}
{{- define "icewake.workerContainer" -}}
command: [icewake, worker]
args:
  {{- if not (last .).serveAll }}
  - --warehouse={{ first . }}
  {{- end }}
  - --concurrency={{ (last .).concurrency }}
  - --metrics-host=0.0.0.0
  - --metrics-port={{ include "icewake.port" "metrics" }}
ports:
  - {name: metrics, containerPort: {{ include "icewake.port" "metrics" }}}
{{ include "icewake.probes" "metrics" }}
{{- end }}

{{- if not .Values.maintenance }}
{{- range $warehouse, $own := include "icewake.warehouses" . | fromYaml }}
{{- $slug := include "icewake.slug" (list $warehouse 23) }}
{{- $suffix := printf "worker-%s" $slug }}
{{- $selector := printf "%s\nicewake/warehouse: %q" (include "icewake.selector" (list $ "worker")) $slug }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icewake.metadata" (list $ "worker" $suffix) | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    {{- include "icewake.pod" (dict
      "root" $
      "own" $own
      "selector" $selector
      "container" (include "icewake.workerContainer" (list $warehouse $own))
      "env" list
      "graceSeconds" $own.drainSeconds
    ) | nindent 4 }}
{{- if $own.autoscaling.enabled }}
{{- $series := printf "namespace=%q,service=%q" $.Release.Namespace (include "icewake.name" (list $ "coordinator-metrics")) }}
{{- if not $own.serveAll }}
{{- $series = printf "%s,warehouse=%q" $series $warehouse }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "icewake.metadata" (list $ "worker" $suffix) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "icewake.name" (list $ $suffix) }}
  minReplicaCount: {{ $own.autoscaling.minReplicas }}
  maxReplicaCount: {{ $own.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- /* KEDA's own choice of name is longer, and may pass 63 characters. */}}
      name: {{ include "icewake.name" (list $ $suffix) }}
  triggers:
    {{- /* The length of a list in Redis will not do: each tenant has its own, and a run may be offered twice. */}}
    - type: prometheus
      metadata:
        {{- merge (dict
          "serverAddress" $.Values.keda.prometheus
          "query" (printf "sum(icewake_runs{%s})" $series)
          "threshold" (toString $own.concurrency)
        ) $.Values.keda.metadata | toYaml | nindent 8 }}
      {{- with $.Values.keda.authentication }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
