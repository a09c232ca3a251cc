{{/*
Takes (list $ VALUES EXTRA CONTAINER). KubeRay adds the command and /dev/shm. Its own probes would ask Ray's dashboard,
which the image lacks. It selects the head by app.kubernetes.io/name, so that label is left to it.
*/}}
{{- define "icewake.rayPod" -}}
{{- $root := index . 0 -}}
{{- $own := index . 1 -}}
{{- $extra := index . 2 -}}
metadata:
  {{- include "icewake.podMetadata" (list $root (include "icewake.selector" (list $root "ray")) "") | nindent 2 }}
spec:
  {{- include "icewake.podBasics" (list $root $own.placement) | nindent 2 }}
  {{- with $extra.initContainers }}
  initContainers: {{ toJson . }}
  {{- end }}
  containers:
    - name: ray
      {{- include "icewake.containerBasics" (list $root $own.resources) | nindent 6 }}
      {{- $container := index . 3 }}
      {{- toYaml $container | nindent 6 }}
      {{- $port := (first $container.ports).containerPort }}
      readinessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 5}
      livenessProbe: {tcpSocket: {port: {{ $port }}}, initialDelaySeconds: 60, failureThreshold: 12}
      env:
        {{- include "icewake.rayToken" (list $root "RAY_AUTH_TOKEN") | nindent 8 }}
        {{- include "icewake.items" $extra.env | nindent 8 }}
      {{- with $extra.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      volumeMounts:
        {{- include "icewake.scratchMounts" . | nindent 8 }}
        {{- include "icewake.items" $extra.volumeMounts | nindent 8 }}
  volumes:
    {{- include "icewake.scratchVolumes" $own.scratch | nindent 4 }}
    {{- include "icewake.items" $extra.volumes | nindent 4 }}
{{- end }}

{{- $ray := .Values.ray }}
{{- if eq $ray.mode "kuberay" }}
{{- $headPort := include "icewake.port" "ray" }}
{{- $rayletPort := "8076" }}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  {{- include "icewake.metadata" (list . "ray" (include "icewake.raySuffix" .)) | nindent 2 }}
spec:
  {{- /* Otherwise the pods would keep their old settings after an upgrade. */}}
  upgradeStrategy: {type: Recreate}
  headGroupSpec:
    rayStartParams:
      port: {{ quote $headPort }}
      num-cpus: "0"
      include-dashboard: "false"
    template:
      {{- /* KubeRay runs the args before its own command. Only this file keeps a head from asking cloud metadata services. */}}
      {{- include "icewake.rayPod" (list . $ray.head dict (dict
        "args" (list "echo {} > ~/ray_bootstrap_config.yaml")
        "ports" (list (dict "name" "gcs-server" "containerPort" (int $headPort)))
      )) | nindent 6 }}
  workerGroupSpecs:
    - groupName: deltas
      replicas: {{ $ray.workers.replicas }}
      minReplicas: {{ $ray.workers.replicas }}
      maxReplicas: {{ $ray.workers.replicas }}
      rayStartParams:
        node-manager-port: {{ quote $rayletPort }}
      template:
        {{- include "icewake.rayPod" (list . $ray.workers .Values.extra (dict
          "ports" (list (dict "name" "raylet" "containerPort" (int $rayletPort)))
        )) | nindent 8 }}
{{- end }}
