{{/* Takes (list $ VARIABLE REFERENCE KEY). With no reference, the value is that key of the chart's own Secret. */}}
{{- define "icewake.secretVariable" -}}
{{- $generated := dict "name" (include "icewake.name" (list (first .) "generated")) "key" (last .) -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {{ index . 2 | default $generated | toJson }}
{{- end }}

{{/* Passwords are not put into the URL here, since Kubernetes cannot percent-encode them. */}}
{{- define "icewake.redisEnvironment" -}}
{{- $redis := .Values.redis -}}
{{- $own := printf "redis://%s:%s/0" (include "icewake.name" (list . "redis")) (include "icewake.port" "redis") -}}
- name: ICEWAKE_REDIS_URL
  value: {{ $redis.url | default $own | quote }}
{{- if or $redis.password (not $redis.url) }}
{{ include "icewake.secretVariable" (list . "ICEWAKE_REDIS_PASSWORD" $redis.password "redis-password") }}
{{- end }}
{{- with $redis.sentinelPassword }}
{{ include "icewake.secretVariable" (list $ "ICEWAKE_REDIS_SENTINEL_PASSWORD" . "") }}
{{- end }}
{{- end }}

{{- define "icewake.rayAddress" -}}
{{- $cluster := include "icewake.name" (list . (include "icewake.raySuffix" .)) -}}
{{- $own := printf "%s-head-svc:%s" $cluster (include "icewake.port" "ray") -}}
- name: ICEWAKE_RAY_ADDRESS
  value: {{ .Values.ray.address | default $own | quote }}
{{- end }}

{{/* Takes (list $ VARIABLE). */}}
{{- define "icewake.rayToken" -}}
{{ include "icewake.secretVariable" (list (first .) (last .) (first .).Values.ray.token "ray-token") }}
{{- end }}

{{/* Takes (list $ VALUES), where VALUES are the coordinator's or a warehouse's. */}}
{{- define "icewake.environment" -}}
{{- $root := index . 0 -}}
{{- $own := index . 1 -}}
{{ include "icewake.redisEnvironment" $root }}
- name: ICEWAKE_MEMORY_LIMIT
  value: {{ $own.memoryLimit | quote }}
{{- with include "icewake.cores" $own.resources }}
{{- /* Otherwise a statement starts a thread for each core of the node. */}}
- name: OMP_NUM_THREADS
  value: {{ quote . }}
{{- end }}
{{- range $name, $value := $root.Values.settings }}
- name: ICEWAKE_{{ snakecase $name | upper }}
  value: {{ quote $value }}
{{- end }}
- name: ICEWAKE_CATALOG
  value: {{ include "icewake.defaultCatalog" $root | quote }}
- name: PYICEBERG_HOME
  value: /etc/icewake
{{- range $name, $catalog := $root.Values.catalogs }}
{{- range $property, $reference := $catalog.secretProperties }}
{{- $variable := printf "PYICEBERG_CATALOG__%s__%s" $name $property | replace "." "__" | replace "-" "_" | upper }}
{{ include "icewake.secretVariable" (list $root $variable $reference "") }}
{{- end }}
{{- end }}
{{- if ne $root.Values.ray.mode "none" }}
{{ include "icewake.rayAddress" $root }}
{{ include "icewake.rayToken" (list $root "ICEWAKE_RAY_TOKEN") }}
- name: ICEWAKE_RAY_MIN_BYTES
  value: {{ $root.Values.ray.minBytes | quote }}
{{- end }}
{{- end }}

{{- define "icewake.catalogsFile" -}}
{{- $catalogs := dict -}}
{{- range $name, $catalog := .Values.catalogs -}}
{{- $_ := set $catalogs $name $catalog.properties -}}
{{- end -}}
{{- toYaml (dict "catalog" $catalogs) -}}
{{- end }}
