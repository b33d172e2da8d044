"""Fitting a model, and judging it on data that it was not fitted to."""
