"""Reads recorded readings and events from files. `load.load_history` is the entry point.

Each layer imports only those before it: spelling, files, parse, schema, then this level.
"""
