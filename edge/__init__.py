"""The gateway, and all logic that runs on a reading."""
