rule_files: [../rules/model.yml]
tests:
  - name: ratios come from summed counts, and are absent with no cases
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 0x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 0x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="pending"}'
        values: 7x1
      - series: 'forewarn_outcomes{instance="b", kind="failure_risk", level="alert", outcome="true"}'
        values: 2x1
      - series: 'forewarn_outcomes{instance="b", kind="failure_risk", level="alert", outcome="false"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="b", kind="failure_risk", level="alert", outcome="missed"}'
        values: 9x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="reading", outcome="tp"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="reading", outcome="fp"}'
        values: 3x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="reading", outcome="fn"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="reading", outcome="tn"}'
        values: 50x1
      - {series: 'forewarn_outcomes{instance="a", kind="limit", level="alert", outcome="true"}', values: 0x1}
      - {series: 'forewarn_outcomes{instance="a", kind="limit", level="alert", outcome="false"}', values: 0x1}
      - series: 'forewarn_outcomes{instance="a", kind="limit", level="alert", outcome="missed"}'
        values: 0x1
    promql_expr_test:
      - expr: sum by (kind) (fleet:forewarn_outcomes:sum{outcome="true"})
        eval_time: 1m
        exp_samples:
          - {labels: '{kind="failure_risk"}', value: 3}
          - {labels: '{kind="limit"}', value: 0}
      - expr: sum by (kind, level) (fleet:forewarn_precision:ratio)
        eval_time: 1m
        exp_samples:
          - {labels: '{kind="failure_risk", level="alert"}', value: 0.75}
          - {labels: '{kind="failure_risk", level="reading"}', value: 0.25}
      - expr: sum by (kind, level) (fleet:forewarn_recall:ratio)
        eval_time: 1m
        exp_samples:
          - {labels: '{kind="failure_risk", level="alert"}', value: 0.25}
          - {labels: '{kind="failure_risk", level="reading"}', value: 0.5}

  - name: a poor scorecard
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 2x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 8x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 18x70
    alert_rule_test:
      - {eval_time: 30m, alertname: PrecisionLow, exp_alerts: []}
      - eval_time: 70m
        alertname: PrecisionLow
        exp_alerts:
          - exp_labels: {kind: failure_risk, level: alert, severity: warning}
            exp_annotations:
              summary: Only 20% of failure_risk alerts were true.
              action: Check that failures and repairs are being reported; if so, export and train again.
      - eval_time: 70m
        alertname: RecallLow
        exp_alerts:
          - exp_labels: {kind: failure_risk, level: alert, severity: warning}
            exp_annotations:
              summary: Only 10% of failures were warned of in time.
              action: Export and train again, so that the model learns the failures that it missed.

  - name: too few cases to judge
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 1x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 8x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 8x70
    alert_rule_test:
      - {eval_time: 70m, alertname: PrecisionLow, exp_alerts: []}
      - {eval_time: 70m, alertname: RecallLow, exp_alerts: []}

  - name: a good scorecard
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 20x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 8x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 8x70
    alert_rule_test:
      - {eval_time: 70m, alertname: PrecisionLow, exp_alerts: []}
      - {eval_time: 70m, alertname: RecallLow, exp_alerts: []}

  - name: an early alert is not right, but its failure is caught
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="early"}'
        values: 2x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 1x1
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 1x1
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="true"}'
        values: 1x1
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="early"}'
        values: 1x1
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="false"}'
        values: 0x1
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="missed"}'
        values: 6x1
    promql_expr_test:
      - expr: sum(fleet:forewarn_precision:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.25}]
      - expr: sum(fleet:forewarn_recall:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.75}]
      - expr: sum(fleet:forewarn_recent_outcomes:sum)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 8}]
      - expr: sum(fleet:forewarn_recent_precision:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.5}]
      - expr: sum(fleet:forewarn_recent_recall:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.25}]

  - name: a good year does not hide a bad month
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 100x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 10x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 10x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="true"}'
        values: 1x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="false"}'
        values: 4x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="missed"}'
        values: 9x70
    alert_rule_test:
      - {eval_time: 70m, alertname: PrecisionLow, exp_alerts: []}
      - {eval_time: 70m, alertname: RecallLow, exp_alerts: []}
      - eval_time: 70m
        alertname: RecentPrecisionLow
        exp_alerts:
          - exp_labels: {kind: failure_risk, severity: warning}
            exp_annotations:
              summary: Only 20% of recent failure_risk alerts were true.
              action: Check that failures and repairs are still being reported, and what has changed in the plant.
      - eval_time: 70m
        alertname: RecentRecallLow
        exp_alerts:
          - exp_labels: {kind: failure_risk, severity: warning}
            exp_annotations:
              summary: Only 10% of recent failures were warned of in time.
              action: Export and train again, so that the model learns the failures that it missed.

  - name: a model that has always been poor is reported once
    interval: 1m
    input_series:
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="true"}'
        values: 1x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="false"}'
        values: 10x70
      - series: 'forewarn_outcomes{instance="a", kind="failure_risk", level="alert", outcome="missed"}'
        values: 10x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="true"}'
        values: 1x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="false"}'
        values: 10x70
      - series: 'forewarn_recent_outcomes{instance="a", kind="failure_risk", outcome="missed"}'
        values: 10x70
    alert_rule_test:
      - {eval_time: 70m, alertname: RecentPrecisionLow, exp_alerts: []}
      - {eval_time: 70m, alertname: RecentRecallLow, exp_alerts: []}

  - name: time in alarm is weighted by the time that each gateway judged
    interval: 1m
    input_series:
      - series: 'forewarn_time_in_alarm_ratio{instance="a", kind="failure_risk"}'
        values: 0.5x1500
      - series: 'forewarn_judged_time{instance="a", kind="failure_risk"}'
        values: 100x1500
      - series: 'forewarn_time_in_alarm_ratio{instance="b", kind="failure_risk"}'
        values: 0x1500
      - series: 'forewarn_judged_time{instance="b", kind="failure_risk"}'
        values: 300x1500
      - series: 'forewarn_recent_time_in_alarm_ratio{instance="a", kind="failure_risk"}'
        values: 1x1500
      - series: 'forewarn_recent_judged_time{instance="a", kind="failure_risk"}'
        values: 30x1500
      - series: 'forewarn_recent_time_in_alarm_ratio{instance="b", kind="failure_risk"}'
        values: 0x1500
      - series: 'forewarn_recent_judged_time{instance="b", kind="failure_risk"}'
        values: 10x1500
    promql_expr_test:
      - expr: sum(fleet:forewarn_time_in_alarm:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.125}]
      - expr: sum(fleet:forewarn_recent_time_in_alarm:ratio)
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 0.75}]
    alert_rule_test:
      - {eval_time: 2h, alertname: TimeInAlarmHigh, exp_alerts: []}
      - eval_time: 25h
        alertname: TimeInAlarmHigh
        exp_alerts:
          - exp_labels: {kind: failure_risk, severity: warning}
            exp_annotations:
              summary: failure_risk alerts have been open for 75% of the recent time.
              action: Such alerts catch failures by luck. Raise alerts.raise_at, or train with a shorter horizon.

  - name: one signal drifts
    interval: 1m
    input_series:
      - {series: 'forewarn_drift_ratio{instance="a", model="m", signal="heat"}', values: 0.6x70}
      - {series: 'forewarn_drift_ratio{instance="a", model="m", signal="flow"}', values: 0.05x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: InputsDrifted, exp_alerts: []}
      - eval_time: 70m
        alertname: InputsDrifted
        exp_alerts:
          - exp_labels: {instance: a, model: m, signal: heat, severity: warning}
            exp_annotations:
              summary: On a, 60% of recent heat values are outside what model m was trained on.
              action: Check the signal's unit and sensors; if the plant has changed, export and train again.

  - name: readings that the model cannot use
    interval: 1m
    input_series:
      - {series: 'forewarn_fallbacks_total{instance="a", reason="unscored"}', values: 0+30x20}
      - {series: 'forewarn_readings_total{instance="a"}', values: 0+60x20}
      - {series: 'forewarn_fallbacks_total{instance="b", reason="unscored"}', values: 0+1x20}
      - {series: 'forewarn_fallbacks_total{instance="b", reason="late"}', values: 0+30x20}
      - {series: 'forewarn_readings_total{instance="b"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: ReadingsUnscored, exp_alerts: []}
      - eval_time: 20m
        alertname: ReadingsUnscored
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a cannot score 50% of its readings.
              action: Compare their signals' names with the model's, using `forewarn inspect --broker`.

  - name: a refused model, but not a swapped one
    interval: 1m
    input_series:
      - {series: 'forewarn_model_reloads_total{instance="a", result="refused"}', values: 0 0 1}
      - {series: 'forewarn_model_reloads_total{instance="a", result="swapped"}', values: 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: ModelRefused, exp_alerts: []}
      - eval_time: 2m
        alertname: ModelRefused
        exp_alerts:
          - exp_labels: {instance: a, result: refused, severity: warning}
            exp_annotations:
              summary: a refused a new model file, and still serves the old one.
              action: Its log says why. Replace the file before the next restart, which would refuse it too.
