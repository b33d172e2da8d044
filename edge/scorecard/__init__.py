"""How often the alerts were right, judged by the events that people report."""
