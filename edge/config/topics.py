"""`[topics]`: the topics that the gateway subscribes and publishes to."""

from edge.config.section import Section, several
from edge.core import topics


class Topics(Section, frozen=True):
    readings: str | tuple[str, ...] = "sensors/{machine}"
    events: str = "forewarn/events/{machine}"
    receipts: str = "forewarn/receipts/{machine}"
    alerts: str = "forewarn/alerts/{machine}/{kind}"
    health: str = "forewarn/health/{machine}"
    scores: str = "forewarn/scores"
    gateway: str = "forewarn/gateways/{name}"
    rejects: str = "forewarn/rejects"

    def __post_init__(self) -> None:
        for pattern in self.reading_patterns:
            topics.check_pattern("readings", pattern, ("machine",), wildcards=True)
        for key, fields in _TOPIC_FIELDS.items():
            topics.check_pattern(key, getattr(self, key), fields)
            ours = topics.subscription(getattr(self, key))
            for heard in (*self.reading_patterns, *([] if key == "events" else [self.events])):
                if topics.overlap(heard, ours):
                    raise ValueError(f"{key} ({ours}) overlaps {heard}, which is listened to")

    @property
    def reading_patterns(self) -> tuple[str, ...]:
        return tuple(map(topics.unshared, several(self.readings)))

    @property
    def reading_filters(self) -> list[str]:
        return [topics.subscription(pattern) for pattern in several(self.readings)]

    def is_own(self, topic: str) -> bool:
        return any(topics.overlap(getattr(self, key), topic) for key in _TOPIC_FIELDS)

    def own_within(self, heard: str) -> str | None:
        """The key of one of the gateway's own topics that this filter also matches, if any."""
        ours = {key: topics.subscription(getattr(self, key)) for key in _TOPIC_FIELDS}
        return next((key for key in ours if topics.overlap(heard, ours[key])), None)


_TOPIC_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("events", "receipts", "health"), ("machine",)),
    **dict.fromkeys(("scores", "rejects"), ()),
    "alerts": ("machine", "kind"),
    "gateway": ("name",),
}
