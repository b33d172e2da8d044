"""Finds sensors that are stuck, out of range or missing."""
