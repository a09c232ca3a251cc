{{/* Takes (list $ LABELS ANNOTATIONS), the last two as YAML. */}}
{{- define "icewake.podMetadata" -}}
{{- $pods := (first .).Values.pods -}}
labels:
  {{- merge (index . 1 | fromYaml) $pods.labels | toYaml | nindent 2 }}
{{- with merge (index . 2 | fromYaml) $pods.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes (list $ PLACEMENT). What every pod's spec begins with. */}}
{{- define "icewake.podBasics" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "icewake.serviceAccount" $root }}
automountServiceAccountToken: false
{{- /* A Service named icewake, flower or ray would otherwise set variables that these programs read. */}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $restricted ($root.Values.pods.securityContext | default dict) | toYaml | nindent 2 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with last . }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "icewake.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list $ RESOURCES). What every container of Icewake's image has. */}}
{{- define "icewake.containerBasics" -}}
{{- $root := first . -}}
image: {{ include "icewake.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
resources: {{ last . | toJson }}
{{ include "icewake.containerSecurity" . }}
{{- end }}

{{/* The only places where the image writes. This takes the size of /tmp. */}}
{{- define "icewake.scratchVolumes" -}}
- {name: tmp, emptyDir: {sizeLimit: {{ toJson . }}}}
- {name: home, emptyDir: {}}
{{- end }}

{{- define "icewake.scratchMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: home, mountPath: /home/icewake}
{{- end }}

{{- define "icewake.redisVolumes" -}}
{{- with .Values.redis.tlsSecret -}}
- {name: redis-tls, secret: {secretName: {{ quote . }}}}
{{- end -}}
{{- end }}

{{- define "icewake.redisMounts" -}}
{{- if .Values.redis.tlsSecret -}}
- {name: redis-tls, mountPath: /etc/redis-tls, readOnly: true}
{{- end -}}
{{- end }}

{{/* More items for a list, if there are any. */}}
{{- define "icewake.items" -}}
{{- with . }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/*
A pod that can run any command of Icewake's. Takes a dict: root; own, its values; selector and container, as YAML; env, more
variables; and graceSeconds.
*/}}
{{- define "icewake.pod" -}}
{{- $root := .root -}}
{{- $extra := $root.Values.extra -}}
{{- $ray := ne $root.Values.ray.mode "none" -}}
{{- $checksum := printf "checksum/config: %q" (include "icewake.catalogsFile" $root | sha256sum) -}}
metadata:
  {{- include "icewake.podMetadata" (list $root .selector $checksum) | nindent 2 }}
spec:
  {{- include "icewake.podBasics" (list $root .own.placement) | nindent 2 }}
  {{- if not (hasKey .own.placement "topologySpreadConstraints") }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{ .selector | fromYaml | toJson }}
  {{- end }}
  terminationGracePeriodSeconds: {{ int .graceSeconds }}
  {{- /* A Ray driver finds its raylet in the list of processes. And as process 1, ours would miss an early SIGTERM. */}}
  shareProcessNamespace: true
  {{- if or $ray $extra.initContainers }}
  initContainers:
    {{- include "icewake.items" $extra.initContainers | nindent 4 }}
    {{- if $ray }}
    {{- /* It has no probe and never exits, so that the pod stays ready while Ray is down. */}}
    - name: raylet
      restartPolicy: Always
      command: [icewake-raylet]
      {{- include "icewake.containerBasics" (list $root $root.Values.ray.raylet.resources) | nindent 6 }}
      env:
        {{- include "icewake.rayAddress" $root | nindent 8 }}
        {{- include "icewake.rayToken" (list $root "RAY_AUTH_TOKEN") | nindent 8 }}
      volumeMounts:
        {{- include "icewake.scratchMounts" . | nindent 8 }}
        - {name: ray-objects, mountPath: /dev/shm}
    {{- end }}
  {{- end }}
  containers:
    - name: icewake
      {{- .container | nindent 6 }}
      {{- include "icewake.containerBasics" (list $root .own.resources) | nindent 6 }}
      env:
        {{- include "icewake.environment" (list $root .own) | nindent 8 }}
        {{- include "icewake.items" (concat .env $extra.env) | nindent 8 }}
      {{- with $extra.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      volumeMounts:
        {{- include "icewake.scratchMounts" . | nindent 8 }}
        - {name: catalogs, mountPath: /etc/icewake, readOnly: true}
        {{- include "icewake.redisMounts" $root | nindent 8 }}
        {{- include "icewake.items" $extra.volumeMounts | nindent 8 }}
  volumes:
    {{- include "icewake.scratchVolumes" .own.scratch | nindent 4 }}
    {{- $file := $root.Values.catalogsFile | default (dict "name" (include "icewake.name" (list $root "catalogs")) "key" "pyiceberg.yaml") }}
    - name: catalogs
      secret:
        secretName: {{ quote $file.name }}
        items: [{key: {{ quote $file.key }}, path: .pyiceberg.yaml}]
    {{- if $ray }}
    - {name: ray-objects, emptyDir: {medium: Memory}}
    {{- end }}
    {{- include "icewake.redisVolumes" $root | nindent 4 }}
    {{- include "icewake.items" $extra.volumes | nindent 4 }}
{{- end }}

{{/* Takes a port's name. A process that is busy is given a minute before it counts as dead. */}}
{{- define "icewake.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ . }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
