apiVersion: 1
providers:
  - name: Forewarn
    folder: Forewarn
    type: file
    options:
      path: /var/lib/grafana/dashboards
