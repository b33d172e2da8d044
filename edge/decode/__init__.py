"""Decodes the JSON in MQTT messages into readings, single values, events and rejects. No I/O."""
