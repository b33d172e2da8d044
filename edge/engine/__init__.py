"""From assembled readings to alerts: batches in, results out, no I/O, time passed in."""
