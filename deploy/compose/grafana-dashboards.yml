apiVersion: 1
providers:
  - {name: icewake, type: file, options: {path: /etc/grafana/dashboards}}
