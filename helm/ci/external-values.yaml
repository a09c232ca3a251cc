# Your own Redis behind Sentinel with TLS, your own Ray, your own .pyiceberg.yaml, and a cloud role. Nothing is generated.
image:
  repository: data/icewake
  tag: "2026.03"
  pullSecrets: [pull]

catalogsFile: {name: catalogs, key: pyiceberg.yaml}
defaultCatalog: prod

redis:
  url: rediss+sentinel://a.example.com:26379,b.example.com:26379/icewake?ssl_ca_certs=/etc/redis-tls/ca.crt
  password: {name: redis, key: password}
  sentinelPassword: {name: redis, key: sentinel-password}
  tlsSecret: redis-ca

ray:
  mode: external
  address: shared-head-svc.ray:6379
  token: {name: ray, key: auth_token}

warehouses:
  default: null
  everything:
    serveAll: true
    replicas: 4

flower:
  enabled: true
  password: {name: flower, key: password}

serviceAccount:
  name: icewake
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/icewake

pods:
  labels: {team: data}
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}

networkPolicy:
  enabled: true
  rayNodes:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: ray}
  egress:
    - ports: [{port: 443}, {port: 6379}, {port: 26379}]
