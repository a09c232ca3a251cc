{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "icewake.metadata" (list . "config" "") | fromYaml }}
  {{- omit $metadata "name" | toYaml | nindent 2 }}
  name: {{ include "icewake.serviceAccount" . }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
