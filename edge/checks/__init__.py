"""Detectors that need no training: fixed limits, and the health of the sensors."""
