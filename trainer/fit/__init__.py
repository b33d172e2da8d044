"""Supervised training: fits a model, and validates it on data that it was not fitted to."""
