"""MQTT transport: connecting, receiving and publishing. Payloads are only bytes here."""
