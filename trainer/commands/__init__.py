"""The work behind `train`, `inspect` and `export`."""
