apiVersion: 1
providers:
  - {name: otofleet, type: file, options: {path: /etc/grafana/dashboards}}
