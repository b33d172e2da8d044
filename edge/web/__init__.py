"""The fleet page: what it is told about the gateway, and the files that show it."""
