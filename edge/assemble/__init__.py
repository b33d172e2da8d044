"""Joins single values into rows, and drops duplicates. History files use it too."""
