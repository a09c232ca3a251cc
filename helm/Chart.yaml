apiVersion: v2
name: icewake
description: Snowflake-style streams and tasks for any Apache Iceberg lakehouse
type: application
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers, which outlive a worker's drain.
kubeVersion: ">=1.29.0-0"
keywords: [iceberg, cdc, streams, tasks]
