# Set the mail server, the sender and the two `to` addresses. Until then no email is delivered.
global:
  smtp_smarthost: smtp.example.com:587 # STARTTLS is required, and its certificate is verified
  smtp_from: forewarn@example.com
  # smtp_auth_username: forewarn
  # smtp_auth_password_file: /run/secrets/smtp_password

route:
  receiver: operations
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['alertname =~ "MachineAlert|MachineAlertCleared"']
      receiver: maintenance
      # Waits the minute out, so that however many machines alert in it, they make one email.
      group_by: [alertname, minute]
      group_wait: 90s
    - matchers: [alertname = MachineAlertsUnlisted]
      receiver: maintenance

inhibit_rules:
  - source_matchers: ['alertname =~ "BrokerDisconnected|DiskFull"']
    target_matchers: ['alertname =~ "NoMessages|AlertsUndelivered|ReadingsLate|GatewaySlow|DiskLow"']
    equal: [instance]

# Plain text only: a machine's name is whatever its sender chose.
receivers:
  - name: maintenance
    email_configs:
      - to: maintenance@example.com
        # MachineAlertCleared says when an alert is over. Resolving only means that it left the list.
        send_resolved: false
        html: ""
        headers:
          Subject: >-
            [Forewarn] {{ with .CommonLabels }}{{ if eq .alertname "MachineAlertsUnlisted" -}}
            more alerts than these emails can name
            {{- else }}{{ if eq .state "cleared" }}cleared{{ else }}{{ or .severity "critical" }}{{ end }}:
            {{ if .machine }}{{ .machine }}{{ else }}{{ len $.Alerts }} alerts{{ end }}
            {{- with .kind }} ({{ . }}){{ end }}{{ end }}{{ end }}
        text: |
          {{ range .Alerts }}{{ .Annotations.summary }}
          {{ with .Labels.was }}  It was: {{ . }}
          {{ end }}{{ with .Labels }}{{ if .id }}  {{ .kind }}, {{ .severity }}, id {{ .id }}
          {{ end }}{{ end }}
          {{ end }}What to do: {{ .CommonAnnotations.action }}

  - name: operations
    email_configs:
      - to: operations@example.com
        send_resolved: true
        html: ""
        headers:
          Subject: >-
            [Forewarn] {{ if .Alerts.Firing }}{{ .CommonLabels.severity }}{{ else }}no longer firing{{ end }}:
            {{ .CommonLabels.alertname }}{{ with .CommonLabels.instance }} on {{ . }}{{ end }}
        text: |
          {{ range .Alerts.Firing }}{{ .Annotations.summary }}
          {{ end }}{{ range .Alerts.Resolved }}No longer firing: {{ .Annotations.summary }}
          {{ end }}{{ if .Alerts.Firing }}
          What to do: {{ .CommonAnnotations.action }}{{ end }}
