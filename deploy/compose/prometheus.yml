global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: icewake-coordinator
    static_configs:
      - targets: ["coordinator:8481"]
  # The name has an address for each replica.
  - job_name: icewake-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 8481}
