"""Starts the gateway as a process."""
