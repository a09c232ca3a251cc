{{- $own := .Values.monitoring }}
{{- if $own.serviceMonitor }}
{{- range $component := list "coordinator" "worker" }}
{{- $suffix := printf "%s-metrics" $component }}
---
{{- /* Apart from the API's Service, which may be public. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "icewake.metadata" (list $ "metrics" $suffix) | nindent 2 }}
    icewake/job: icewake-{{ $component }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "icewake.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: metrics, port: {{ include "icewake.port" "metrics" }}, targetPort: metrics}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "icewake.metadata" (list . "metrics" "metrics") | nindent 2 }}
    {{- include "icewake.items" $own.labels | nindent 4 }}
spec:
  jobLabel: icewake/job
  selector:
    matchLabels:
      {{- include "icewake.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $own.interval }}}
{{- end }}

{{- /* files/ holds links into deploy/, so there is one copy of each. `helm package` follows them. */}}
{{- if $own.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "icewake.metadata" (list . "metrics" "alerts") | nindent 2 }}
    {{- include "icewake.items" $own.labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $own.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "icewake.metadata" (list . "metrics" "dashboard") | nindent 2 }}
    {{- include "icewake.items" $own.dashboardLabels | nindent 4 }}
data:
  icewake.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
