"""Why a message was refused."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

_EXCERPT = 200
_MAX_ORIGINS = 100_000  # that are remembered; then they are noted anew


class Cause(StrEnum):
    """A closed set: these are metric labels, and no sender may mint a series."""

    BAD_TOPIC = "bad_topic"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    NOT_JSON = "not_json"
    NOT_AN_OBJECT = "not_an_object"
    BAD_TIME = "bad_time"
    NO_SIGNALS = "no_signals"
    TOO_MANY_SIGNALS = "too_many_signals"
    TOO_MANY_MACHINES = "too_many_machines"
    BAD_EVENT = "bad_event"
    NO_MACHINE = "no_machine"
    BAD_TAG = "bad_tag"
    NOT_SPARKPLUG = "not_sparkplug"
    NO_BIRTH = "no_birth"
    UNKNOWN_METRIC = "unknown_metric"


class Refused(Exception):
    def __init__(self, cause: Cause, detail: str) -> None:
        self.cause, self.detail = cause, detail

    @classmethod
    def too_large(cls, limit: int) -> "Refused":
        return cls(Cause.TOO_LARGE, f"over limits.payload_bytes ({limit})")


@dataclass(frozen=True, slots=True)
class Reject:
    topic: str
    reason: Cause
    detail: str
    excerpt: str

    @classmethod
    def of(cls, topic: bytes, payload: bytes, cause: Cause, detail: str) -> "Reject":
        topic_text, excerpt = (
            text[:_EXCERPT].decode(errors="replace") for text in (topic, payload)
        )
        return cls(topic_text, cause, detail, excerpt)


class Origins(dict[str, bytes]):
    """The topic that each machine was heard on, for what is refused after decoding."""

    def note(self, origins: Iterable[tuple[str, bytes]]) -> None:
        if len(self) >= _MAX_ORIGINS:
            self.clear()
        self.update(origins)
