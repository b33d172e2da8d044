# Ratios come from counts summed over the gateways: a mean of ratios would weigh small fleets too much.
groups:
  - name: model
    rules:
      - record: fleet:forewarn_outcomes:sum
        expr: sum by (kind, level, outcome) (forewarn_outcomes)

      - record: fleet:forewarn_precision:ratio
        expr: |
          sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp"})
          / (sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp|false|fp"}) > 0)

      - record: fleet:forewarn_recall:ratio
        expr: |
          sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp"})
          / (sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|tp|missed|fn"}) > 0)

      - alert: PrecisionLow
        expr: |
          fleet:forewarn_precision:ratio{kind="failure_risk", level="alert"} < 0.5
          and sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|false"}) >= 10
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of failure_risk alerts were true.
          action: Check that failures and repairs are being reported; if so, export and train again.

      - alert: RecallLow
        expr: |
          fleet:forewarn_recall:ratio{kind="failure_risk", level="alert"} < 0.5
          and sum by (kind, level) (fleet:forewarn_outcomes:sum{outcome=~"true|missed"}) >= 10
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of failures were warned of in time.
          action: Export and train again, so that the model learns the failures that it missed.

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
