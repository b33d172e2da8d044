"""A synthetic plant, and replay of recorded history."""
