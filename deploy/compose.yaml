# A whole Icewake on one machine, with its own catalog and storage. Only loopback ports are published.
#   deploy/make-passwords && docker compose --file deploy/compose.yaml up --build --wait
name: icewake

x-image: &image
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped

x-redis: &redis
  ICEWAKE_REDIS_URL: redis://redis:6379/0
  ICEWAKE_REDIS_PASSWORD: ${REDIS_PASSWORD:?run deploy/make-passwords}

x-settings: &settings
  <<: *redis
  ICEWAKE_CATALOG: lake
  ICEWAKE_MEMORY_LIMIT: 1GB
  ICEWAKE_RAY_ADDRESS: ray:6379
  ICEWAKE_RAY_TOKEN: &ray-token ${RAY_TOKEN:?run deploy/make-passwords}
  RAY_AUTH_TOKEN: *ray-token
  PYICEBERG_CATALOG__LAKE__URI: postgresql://icewake@postgres:5432/postgres
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?run deploy/make-passwords}
  PYICEBERG_CATALOG__LAKE__WAREHOUSE: s3://lake/tables
  PYICEBERG_CATALOG__LAKE__S3__ENDPOINT: &storage-url http://storage:8333
  PYICEBERG_CATALOG__LAKE__S3__REGION: us-east-1
  PYICEBERG_CATALOG__LAKE__S3__ACCESS_KEY_ID: icewake
  PYICEBERG_CATALOG__LAKE__S3__SECRET_ACCESS_KEY: &storage-password ${STORAGE_PASSWORD:?run deploy/make-passwords}

x-storage-keys: &storage-keys
  AWS_ACCESS_KEY_ID: icewake
  AWS_SECRET_ACCESS_KEY: *storage-password

x-health: &health
  interval: 5s
  timeout: 5s
  start_period: 2m

x-icewake: &icewake
  <<: *image
  # Ray takes work only from a process that has one of its nodes beside it.
  entrypoint: [sh, -c, 'icewake-raylet & exec icewake "$$@"', sh]
  environment: *settings
  shm_size: 1gb
  depends_on:
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8481/readyz')"]

services:
  coordinator:
    <<: *icewake
    command: [serve, --host=0.0.0.0, --port=8480, --metrics-port=8481]
    ports: ["127.0.0.1:8480:8480"]
    stop_grace_period: 1m

  worker:
    <<: *icewake
    command: [worker, --concurrency=2, --metrics-host=0.0.0.0, --metrics-port=8481]
    deploy: {replicas: 2}
    stop_grace_period: 10m

  ray:
    <<: *image
    # Only this file keeps a head from asking cloud metadata services.
    entrypoint: [sh, -c, 'echo {} > ~/ray_bootstrap_config.yaml && exec ray "$$@"', sh]
    command: [start, --head, --block, --port=6379, --include-dashboard=false, --object-store-memory=2000000000]
    environment:
      RAY_AUTH_TOKEN: *ray-token
    shm_size: 3gb

  flower:
    <<: *image
    command: [icewake, flower, --host=0.0.0.0, --port=5555]
    environment:
      <<: *redis
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?run deploy/make-passwords}
    ports: ["127.0.0.1:5555:5555"]
    depends_on:
      redis: {condition: service_healthy}

  redis:
    image: redis:8.8
    restart: unless-stopped
    command: [redis-server, /etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data", "./compose/redis.conf:/etc/redis/redis.conf:ro"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: icewake
      POSTGRES_PASSWORD: *postgres-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      # By TCP, as the server that first fills the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=icewake]

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed, server]
    # Its other parts take no password, so they stay inside the container.
    command:
      - -dir=/data
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *storage-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["storage:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *image
    restart: "no"
    command:
      - python
      - -c
      - |
        import sys
        from pyarrow.fs import S3FileSystem
        S3FileSystem(endpoint_override=sys.argv[1], region="us-east-1", allow_bucket_creation=True).create_dir("lake")
      - *storage-url
    environment:
      <<: *storage-keys
      AWS_EC2_METADATA_DISABLED: "true"
    depends_on:
      storage: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-passwords}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/icewake.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./compose/grafana-datasources.yml:/etc/grafana/provisioning/datasources/icewake.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/icewake.yml:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  redis:
  postgres:
  storage:
  prometheus:
  grafana:
