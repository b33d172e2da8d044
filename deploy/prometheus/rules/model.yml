# Ratios come from counts summed over the gateways: a mean of ratios would weigh small fleets too much.
groups:
  - name: model
    rules:
      - record: fleet:forewarn_outcomes:sum
        expr: sum by (kind, level, outcome) (forewarn_outcomes)

      - record: fleet:forewarn_precision:ratio
        expr: |
          sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp"})
          / (sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp|early|false|fp"}) > 0)

      - record: fleet:forewarn_recall:ratio
        expr: |
          sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|early|tp"})
          / (sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|early|tp|missed|fn"}) > 0)

      - record: fleet:forewarn_time_in_alarm:ratio
        expr: |
          sum by (kind) (forewarn_time_in_alarm_ratio * forewarn_judged_time)
          / (sum by (kind) (forewarn_judged_time) > 0)

      - record: fleet:forewarn_recent_outcomes:sum
        expr: sum by (kind, outcome) (forewarn_recent_outcomes)

      - record: fleet:forewarn_recent_precision:ratio
        expr: |
          sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome="true"})
          / (sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome=~"true|early|false"}) > 0)

      - record: fleet:forewarn_recent_recall:ratio
        expr: |
          sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome=~"true|early"})
          / (sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome=~"true|early|missed"}) > 0)

      - record: fleet:forewarn_recent_time_in_alarm:ratio
        expr: |
          sum by (kind) (forewarn_recent_time_in_alarm_ratio * forewarn_recent_judged_time)
          / (sum by (kind) (forewarn_recent_judged_time) > 0)

      - alert: PrecisionLow
        expr: |
          fleet:forewarn_precision:ratio{kind="failure_risk", level="alert"} < 0.5
          and sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|early|false"}) >= 10
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of failure_risk alerts were true.
          action: Check that failures and repairs are being reported; if so, export and train again.

      - alert: RecallLow
        expr: |
          fleet:forewarn_recall:ratio{kind="failure_risk", level="alert"} < 0.5
          and sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|early|missed"}) >= 10
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of failures were warned of in time.
          action: Export and train again, so that the model learns the failures that it missed.

      - alert: RecentPrecisionLow
        expr: |
          fleet:forewarn_recent_precision:ratio{kind="failure_risk"} < 0.5
          and sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome=~"true|early|false"}) >= 5
          unless on (kind) ALERTS{alertname="PrecisionLow"}
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of recent failure_risk alerts were true.
          action: Check that failures and repairs are still being reported, and what has changed in the plant.

      - alert: RecentRecallLow
        expr: |
          fleet:forewarn_recent_recall:ratio{kind="failure_risk"} < 0.5
          and sum by (kind) (fleet:forewarn_recent_outcomes:sum{outcome=~"true|early|missed"}) >= 5
          unless on (kind) ALERTS{alertname="RecallLow"}
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of recent failures were warned of in time.
          action: Export and train again, so that the model learns the failures that it missed.

      - alert: TimeInAlarmHigh
        expr: fleet:forewarn_recent_time_in_alarm:ratio{kind="failure_risk"} > 1 / 3
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: failure_risk alerts have been open for {{ $value | humanizePercentage }} of the recent time.
          action: Such alerts catch failures by luck. Raise alerts.raise_at, or train with a shorter horizon.

      - alert: InputsDrifted
        expr: forewarn_drift_ratio > 0.2
        for: 1h
        keep_firing_for: 1h
        labels:
          severity: warning
        annotations:
          summary: >-
            On {{ $labels.instance }}, {{ $value | humanizePercentage }} of recent
            {{ $labels.signal }} values are outside what model {{ $labels.model }} was trained on.
          action: Check the signal's unit and sensors; if the plant has changed, export and train again.

      - alert: ReadingsUnscored
        expr: |
          rate(forewarn_fallbacks_total{reason="unscored"}[15m])
          / ignoring (reason) rate(forewarn_readings_total[15m]) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot score {{ $value | humanizePercentage }} of its readings."
          action: Compare their signals' names with the model's, using `forewarn inspect --broker`.

      - alert: ModelRefused
        expr: increase(forewarn_model_reloads_total{result="refused"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused a new model file, and still serves the old one."
          action: Its log says why. Replace the file before the next restart, which would refuse it too.
