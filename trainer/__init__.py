"""Turns recorded history into a model file, scores and a scorecard."""
