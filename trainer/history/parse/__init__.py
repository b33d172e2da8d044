"""Reads a table's columns as signals and as times."""
