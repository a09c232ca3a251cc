# Every part that the chart can run, on PostgreSQL and S3. It needs KubeRay, KEDA and the Prometheus operator.
catalogs:
  lake:
    properties:
      uri: postgresql://icewake@postgres.example.com:5432/postgres
      warehouse: s3://lake/tables
      s3.endpoint: http://storage.example.com:9000
      s3.region: us-east-1
    secretProperties:
      s3.access-key-id: {name: lake, key: access-key-id}
      s3.secret-access-key: {name: lake, key: secret-access-key}

extra:
  env:
    - name: PGPASSWORD
      valueFrom:
        secretKeyRef: {name: lake, key: postgres-password}

redis:
  password: {name: redis, key: password}

warehouses:
  nightly_etl:
    concurrency: 1
    memoryLimit: 12GB
    drainSeconds: 3600
    resources:
      requests: {cpu: 3500m, memory: 16Gi}
      limits: {memory: 16Gi}
    autoscaling: {enabled: true, maxReplicas: 20}
    placement:
      nodeSelector: {pool: batch}
      tolerations: [{key: batch, operator: Exists}]

keda:
  prometheus: http://prometheus-operated.monitoring:9090

ray:
  mode: kuberay

flower:
  enabled: true

ingress:
  enabled: true
  className: traefik
  host: icewake.example.com
  flowerHost: flower.example.com
  tlsSecret: icewake-tls

monitoring:
  serviceMonitor: true
  rules: true
  dashboard: true
  labels: {release: prometheus}

networkPolicy:
  enabled: true
  clients:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: traefik}
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
