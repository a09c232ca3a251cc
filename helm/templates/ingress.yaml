{{- $own := .Values.ingress }}
{{- if $own.enabled }}
{{- $hosts := dict "api" $own.host }}
{{- with $own.flowerHost }}{{ $_ := set $hosts "flower" . }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "icewake.metadata" (list . "coordinator" "api") | nindent 2 }}
  annotations: {{ toJson $own.annotations }}
spec:
  {{- with $own.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $own.tlsSecret }}
  tls:
    - secretName: {{ quote . }}
      hosts: {{ values $hosts | sortAlpha | toJson }}
  {{- end }}
  rules:
    {{- range $service, $host := $hosts }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "icewake.name" (list $ $service) }}
                port: {name: http}
    {{- end }}
{{- end }}
