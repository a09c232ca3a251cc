{{- if .Values.maintenance }}
{{- $selector := include "icewake.selector" (list . "maintenance") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icewake.metadata" (list . "maintenance" "maintenance") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    {{- include "icewake.pod" (dict
      "root" .
      "own" .Values.coordinator
      "selector" $selector
      "container" "command: [sleep, infinity]"
      "env" list
      "graceSeconds" 5
    ) | nindent 4 }}
{{- end }}
