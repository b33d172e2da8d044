"""HTTP: the metrics, the probes and the fleet page. It reads only a FleetSnapshot."""
