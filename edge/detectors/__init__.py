"""The detector interface, and the four detectors. Each turns readings into scores."""
