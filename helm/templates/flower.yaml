{{- $own := .Values.flower }}
{{- if $own.enabled }}
{{- $selector := include "icewake.selector" (list . "flower") }}
{{- $port := include "icewake.port" "flower" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "icewake.metadata" (list . "flower" "flower") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      {{- include "icewake.podMetadata" (list . $selector "") | nindent 6 }}
    spec:
      {{- include "icewake.podBasics" (list . $own.placement) | nindent 6 }}
      containers:
        - name: flower
          command: [icewake, flower]
          args: [--host=0.0.0.0, --port={{ $port }}]
          {{- include "icewake.containerBasics" (list . $own.resources) | nindent 10 }}
          env:
            {{- include "icewake.redisEnvironment" . | nindent 12 }}
            {{- include "icewake.secretVariable" (list . "PASSWORD" $own.password "flower-password") | nindent 12 }}
            - name: FLOWER_BASIC_AUTH
              value: {{ printf "%s:$(PASSWORD)" $own.user | quote }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- include "icewake.scratchMounts" . | nindent 12 }}
            {{- include "icewake.redisMounts" . | nindent 12 }}
      volumes:
        {{- include "icewake.scratchVolumes" "100Mi" | nindent 8 }}
        {{- include "icewake.redisVolumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "icewake.metadata" (list . "flower" "flower") | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
{{- end }}
