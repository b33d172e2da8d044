"""Sparkplug B input. It only listens, unless `rebirth` lets it ask a node for its birth."""
