{{/* What follows from the values. Those that give a map give it as YAML. */}}

{{- define "icewake.defaultCatalog" -}}
{{- $names := .Values.catalogs | default dict | keys -}}
{{- .Values.defaultCatalog | default (eq (len $names) 1 | ternary (first $names) "") -}}
{{- end }}

{{/* Each warehouse's values, with those of `worker` filled in. */}}
{{- define "icewake.warehouses" -}}
{{- $all := dict -}}
{{- range $name, $own := .Values.warehouses -}}
{{- $_ := set $all $name (mergeOverwrite (deepCopy $.Values.worker) $own) -}}
{{- end -}}
{{- if and $all.default (eq (len $all) 1) -}}
{{- $_ := set $all.default "serveAll" true -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* The keys of the chart's own Secret: the passwords that are needed and not given. */}}
{{- define "icewake.generated" -}}
redis-password: {{ not (or .Values.redis.url .Values.redis.password) }}
ray-token: {{ and (eq .Values.ray.mode "kuberay") (not .Values.ray.token) }}
flower-password: {{ and .Values.flower.enabled (not .Values.flower.password) }}
{{- end }}

{{/* Bytes, from Kubernetes' 2Gi or Icewake's 2GB. */}}
{{- define "icewake.bytes" -}}
{{- $text := toJson . | trimAll "\"" -}}
{{- $number := regexFind "^[0-9.]+" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- mulf $number (get $units (trimPrefix $number $text | lower | trimSuffix "b")) | int64 -}}
{{- end }}

{{/* Takes a container's resources. Gives its whole cores: by the limit, or else by the request, or nothing. */}}
{{- define "icewake.cores" -}}
{{- with dig "limits" "cpu" "" . | default (dig "requests" "cpu" "" .) -}}
{{- $cpu := toString . -}}
{{- divf (trimSuffix "m" $cpu) (hasSuffix "m" $cpu | ternary 1000 1) | ceil | int -}}
{{- end -}}
{{- end }}
