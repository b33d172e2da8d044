"""`[sensors]` and `[[alerts.limits]]`."""

from edge.config.section import Section


class Sensors(Section, frozen=True):
    enabled: bool = True


class Limit(Section, frozen=True):
    signal: str
