"""A synthetic plant, and publishing it or a recorded history over MQTT."""
