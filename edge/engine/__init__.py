"""Runs the detectors, alerts and scorecard over batches. No I/O: even the time is passed in."""
