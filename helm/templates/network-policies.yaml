{{/* Takes (list $ COMPONENT...). Gives a selector for those pods of the release. */}}
{{- define "icewake.podsOf" -}}
{{- dict
  "matchLabels" (include "icewake.releaseSelector" (first .) | fromYaml)
  "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (rest .)))
| toJson -}}
{{- end }}

{{- $own := .Values.networkPolicy }}
{{- if $own.enabled }}
{{- $release := dict "matchLabels" (include "icewake.releaseSelector" . | fromYaml) }}
{{- $rayPods := include "icewake.podsOf" (list . "coordinator" "worker" "maintenance" "ray") | fromJson }}

{{- /* By name: the pods that are reached, from where, and on which port, if not on all. */}}
{{- $allowed := dict "api" (list
  (include "icewake.podsOf" (list . "coordinator" "flower") | fromJson)
  (prepend $own.clients (dict "podSelector" dict))
  "http"
) }}
{{- if not .Values.redis.url }}
{{- $_ := set $allowed "redis" (list
  (include "icewake.podsOf" (list . "redis") | fromJson)
  (list (dict "podSelector" (include "icewake.podsOf" (list . "coordinator" "worker" "flower" "maintenance") | fromJson)))
  "redis"
) }}
{{- end }}
{{- if $own.scrapers }}
{{- $_ := set $allowed "metrics" (list
  (include "icewake.podsOf" (list . "coordinator" "worker") | fromJson) $own.scrapers "metrics"
) }}
{{- end }}
{{- if ne .Values.ray.mode "none" }}
{{- $_ := set $allowed "ray" (list $rayPods (prepend $own.rayNodes (dict "podSelector" $rayPods)) "") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "icewake.metadata" (list . "network" "deny") | nindent 2 }}
spec:
  podSelector: {{ toJson $release }}
  policyTypes: [Ingress{{ if $own.egress }}, Egress{{ end }}]
  {{- if $own.egress }}
  egress:
    - to: {{ prepend $own.rayNodes (dict "podSelector" $release) | toJson }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml $own.egress | nindent 4 }}
  {{- end }}
{{- range $name, $rule := $allowed }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "icewake.metadata" (list $ "network" (printf "allow-%s" $name)) | nindent 2 }}
spec:
  podSelector: {{ index $rule 0 | toJson }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ index $rule 1 | toJson }}
      {{- with index $rule 2 }}
      ports: [{port: {{ . }}}]
      {{- end }}
{{- end }}
{{- end }}
