{{/*
Takes (list TEXT LENGTH). Gives a DNS label: TEXT if it is one and fits, and otherwise what is left of it with a hash,
so that two texts never share a label.
*/}}
{{- define "icewake.slug" -}}
{{- $text := index . 0 -}}
{{- $length := index . 1 -}}
{{- if and (le (len $text) $length) (regexMatch "^[a-z]([a-z0-9-]*[a-z0-9])?$" $text) -}}
{{- $text -}}
{{- else -}}
{{- $plain := regexReplaceAll "^[^a-z]+" (regexReplaceAll "[^a-z0-9]+" (lower $text) "-") "" | default "x" -}}
{{- printf "%s-%s" (trunc (sub $length 7 | int) $plain | trimSuffix "-") (sha256sum $text | trunc 6) -}}
{{- end -}}
{{- end }}

{{/* Short enough for any suffix: a StatefulSet's name may have 52 characters, and a RayCluster's 53. */}}
{{- define "icewake.prefix" -}}
{{- $name := contains "icewake" .Release.Name | ternary .Release.Name (printf "%s-icewake" .Release.Name) -}}
{{- include "icewake.slug" (list (.Values.fullnameOverride | default $name) 32) -}}
{{- end }}

{{/* Takes (list $ SUFFIX). */}}
{{- define "icewake.name" -}}
{{- include "icewake.prefix" (index . 0) }}-{{ index . 1 -}}
{{- end }}

{{- define "icewake.image" -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end }}

{{/* Each image has a RayCluster of its own, so that in an upgrade no pod sends work to another release's code. */}}
{{- define "icewake.raySuffix" -}}
ray-{{ include "icewake.image" . | sha256sum | trunc 6 -}}
{{- end }}

{{- define "icewake.serviceAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{- $account.name | default ($account.create | ternary (include "icewake.prefix" .) "default") | quote -}}
{{- end }}

{{- define "icewake.releaseSelector" -}}
app.kubernetes.io/part-of: icewake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT). Selectors cannot be changed, so this never may. */}}
{{- define "icewake.selector" -}}
{{ include "icewake.releaseSelector" (index . 0) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes (list $ COMPONENT SUFFIX). Gives an object's metadata, which ends with its labels. */}}
{{- define "icewake.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "icewake.name" (list $root (index . 2)) }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "icewake.selector" . | nindent 2 }}
  app.kubernetes.io/name: icewake
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* The ports that more than one template names. */}}
{{- define "icewake.port" -}}
{{- get (dict "http" 8480 "metrics" 8481 "flower" 5555 "redis" 6379 "ray" 6379) . -}}
{{- end }}
