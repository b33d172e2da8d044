"""Runs the gateway's engine over a history."""
