rule_files: [../rules/machines.yml]
tests:
  - name: an alert is raised, worsens and clears
    interval: 1m
    input_series:
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="raised", severity="warning", text="p is hot."}'
        values: _ 60 60 stale
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="raised", severity="critical", text="p is hotter."}'
        values: _ _ _ 180 stale
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="cleared", severity="warning", text="p is well."}'
        values: _ _ _ _ 240 240
    alert_rule_test:
      - {eval_time: 0m, alertname: MachineAlert, exp_alerts: []}
      - eval_time: 1m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {instance: a, machine: p, state: raised, severity: warning, text: p is hot., minute: "1"}
            exp_annotations:
              summary: p is hot.
              action: >-
                Look at the machine, and report what you find with `forewarn event`. Acknowledge or
                shelve the alert to stop the reminders.
      - eval_time: 3m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {instance: a, machine: p, state: raised, severity: critical, text: p is hotter., minute: "3"}
            exp_annotations:
              summary: p is hotter.
              action: >-
                Look at the machine, and report what you find with `forewarn event`. Acknowledge or
                shelve the alert to stop the reminders.
      - {eval_time: 3m, alertname: MachineAlertCleared, exp_alerts: []}
      - {eval_time: 4m, alertname: MachineAlert, exp_alerts: []}
      - eval_time: 4m
        alertname: MachineAlertCleared
        exp_alerts:
          - exp_labels: {instance: a, machine: p, state: cleared, severity: warning, text: p is well., minute: "4"}
            exp_annotations:
              summary: p is well.
              action: If there was a failure or a repair, see that it is reported with `forewarn event`.
    promql_expr_test:
      - expr: count by (state) (machine:forewarn_alert_timestamp_seconds:latest)
        eval_time: 4m
        exp_samples:
          - {labels: '{state="cleared"}', value: 1}

  - name: acknowledged and shelved alerts neither page nor clear, and page again when the shelf ends
    interval: 1m
    input_series:
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="raised", severity="warning", text="p is hot."}'
        values: _ 60 stale _ _ 300
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="acknowledged", severity="warning", text="p is hot."}'
        values: _ _ 120 stale
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="shelved", severity="warning", text="p is hot."}'
        values: _ _ _ 180 180 stale
    alert_rule_test:
      - {eval_time: 2m, alertname: MachineAlert, exp_alerts: []}
      - {eval_time: 2m, alertname: MachineAlertCleared, exp_alerts: []}
      - {eval_time: 4m, alertname: MachineAlert, exp_alerts: []}
      - {eval_time: 4m, alertname: MachineAlertCleared, exp_alerts: []}
      - eval_time: 5m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {instance: a, machine: p, state: raised, severity: warning, text: p is hot., minute: "5"}
            exp_annotations:
              summary: p is hot.
              action: >-
                Look at the machine, and report what you find with `forewarn event`. Acknowledge or
                shelve the alert to stop the reminders.

  - name: an alert outlasts a failed scrape, and vanishing is not clearing
    interval: 1m
    input_series:
      - series: 'forewarn_alert_timestamp_seconds{instance="a", machine="p", state="raised", severity="warning", text="p is hot."}'
        values: _ 60 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: MachineAlert
        exp_alerts:
          - exp_labels: {instance: a, machine: p, state: raised, severity: warning, text: p is hot., minute: "1"}
            exp_annotations:
              summary: p is hot.
              action: >-
                Look at the machine, and report what you find with `forewarn event`. Acknowledge or
                shelve the alert to stop the reminders.
      - {eval_time: 4m, alertname: MachineAlertCleared, exp_alerts: []}
      - {eval_time: 10m, alertname: MachineAlertCleared, exp_alerts: []}

  - name: alerts that found no room are counted, unless someone has answered them
    interval: 1m
    input_series:
      - {series: 'forewarn_alerts_unlisted{instance="a", state="raised"}', values: 0 19000}
      - {series: 'forewarn_alerts_unlisted{instance="a", state="shelved"}', values: 500 500}
    alert_rule_test:
      - {eval_time: 0m, alertname: MachineAlertsUnlisted, exp_alerts: []}
      - eval_time: 1m
        alertname: MachineAlertsUnlisted
        exp_alerts:
          - exp_labels: {instance: a, state: raised, severity: critical}
            exp_annotations:
              summary: a has 19000 more raised alerts than it can name here.
              action: See them on its fleet page or on MQTT, and look for a cause that they share.
