"""From evidence to alerts, and all that happens to an alert afterwards."""
