"""Alert state and its transitions, grouping of alerts, and the alert for silence."""
