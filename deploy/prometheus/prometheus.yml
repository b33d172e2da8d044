global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules and dashboards look for this job's name. List every gateway under it.
  - job_name: forewarn
    static_configs:
      - targets: ["gateway:9788"]
