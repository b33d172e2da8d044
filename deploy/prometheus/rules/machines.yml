# The gateways' own alerts, on their way to a person.
#
# A series also vanishes when its gateway dies, or when it is crowded out. So a MachineAlert that
# resolves means nothing, and only MachineAlertCleared says that a machine's alert is over.
groups:
  - name: machines
    rules:
      # The last word on each alert, held through a few failed scrapes.
      - record: machine:forewarn_alert_timestamp_seconds:latest
        expr: |
          topk by (instance, machine, kind) (1, last_over_time(forewarn_alert_timestamp_seconds[5m]))

      # The label `minute` lets Alertmanager put each minute's news, and only that, in one email.
      - alert: MachineAlert
        expr: |
          count_values without () ("minute",
            floor(machine:forewarn_alert_timestamp_seconds:latest{state="raised"} / 60))
        annotations:
          summary: "{{ $labels.text }}"
          action: >-
            Look at the machine, and report what you find with `forewarn event`.
            Acknowledge or shelve the alert to stop the reminders.

      - alert: MachineAlertCleared
        expr: |
          count_values without () ("minute",
            floor(machine:forewarn_alert_timestamp_seconds:latest{state="cleared"} / 60))
        annotations:
          summary: "{{ $labels.text }}"
          action: If there was a failure or a repair, see that it is reported with `forewarn event`.

      - alert: MachineAlertsUnlisted
        expr: forewarn_alerts_unlisted{state=~"raised|cleared"} > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} has {{ $value | printf "%.0f" }} more {{ $labels.state }} alerts
            than it can name here.
          action: See them on its fleet page or on MQTT, and look for a cause that they share.
