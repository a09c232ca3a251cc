{{- define "icewake.redisConfig" -}}
port {{ include "icewake.port" "redis" }}
bind * -::*
dir /data
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
{{- with dig "limits" "memory" "" .Values.redis.resources }}
{{- /* Writes are refused before the pod is killed. Rewriting the log may take as much again. */}}
maxmemory {{ div (include "icewake.bytes" .) 2 }}
{{- end }}
{{- end }}

{{- $own := .Values.redis }}
{{- if not $own.url }}
{{- $name := include "icewake.name" (list . "redis") }}
{{- $selector := include "icewake.selector" (list . "redis") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "icewake.metadata" (list . "redis" "redis") | nindent 2 }}
data:
  redis.conf: |
    {{- include "icewake.redisConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "icewake.metadata" (list . "redis" "redis") | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: redis, port: {{ include "icewake.port" "redis" }}, targetPort: redis}
{{- if not $own.storage.existingClaim }}
---
{{- /* Not a volumeClaimTemplate, whose size could never be changed. */}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "icewake.metadata" (list . "redis" "redis") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ toJson $own.storage.size }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "icewake.metadata" (list . "redis" "redis") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      {{- $checksum := printf "checksum/config: %q" (include "icewake.redisConfig" . | sha256sum) }}
      {{- include "icewake.podMetadata" (list . $selector $checksum) | nindent 6 }}
    spec:
      {{- include "icewake.podBasics" (list . $own.placement) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $own.image }}
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            {{- include "icewake.secretVariable" (list . "REDISCLI_AUTH" $own.password "redis-password") | nindent 12 }}
          ports:
            - {name: redis, containerPort: {{ include "icewake.port" "redis" }}}
          {{- /* It listens while it loads its log, however long that takes, but does not yet say PONG. */}}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli -p {{ include "icewake.port" "redis" }} ping | grep -q PONG"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          {{- include "icewake.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/redis, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $own.storage.existingClaim | default $name | quote }}}}
        - {name: config, configMap: {name: {{ $name }}}}
{{- end }}
