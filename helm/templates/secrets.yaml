{{- if not .Values.catalogsFile }}
{{- /* A Secret, as people do put keys among a catalog's properties. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "icewake.metadata" (list . "config" "catalogs") | nindent 2 }}
data:
  pyiceberg.yaml: {{ include "icewake.catalogsFile" . | b64enc }}
{{- end }}

{{- $needed := include "icewake.generated" . | fromYaml }}
{{- if has true (values $needed) }}
{{- $before := (lookup "v1" "Secret" .Release.Namespace (include "icewake.name" (list . "generated"))).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "icewake.metadata" (list . "config" "generated") | nindent 2 }}
data:
  {{- range $key, $isNeeded := $needed }}
  {{- if $isNeeded }}
  {{ $key }}: {{ get $before $key | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
  {{- end }}
{{- end }}
