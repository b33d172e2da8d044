"""Sets a new model against the one that is serving."""
