"""Sparkplug B input. All that it ever publishes is a request for a node's birth."""
