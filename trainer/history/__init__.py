"""Reads recorded readings and events from files."""
