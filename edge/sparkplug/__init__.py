"""Sparkplug B, as a listener that takes no part unless it is told to."""
