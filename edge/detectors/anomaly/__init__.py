"""Anomaly detection: learns a baseline for each machine, so it needs no recorded failure."""
