"""From MQTT messages to readings and events."""
