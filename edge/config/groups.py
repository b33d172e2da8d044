"""The keys that say how machines are watched, at the top level and in each `[[groups]]`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from edge.config.section import Section, duration
from edge.core.run_condition import RunCondition


class WatchSettings(Section, frozen=True, kw_only=True):
    model: Path | None = None
    learn: str | float | None = None
    context: tuple[str, ...] = ()
    running: str | None = None
    startup: str | float | None = None
    horizon: str | float | None = None  # with a model, it is the model's

    def __post_init__(self) -> None:
        for key in ("learn", "startup", "horizon"):
            span = duration(key, given := getattr(self, key))
            if span and not span.amount and key != "startup":
                raise ValueError(f"{key} is {given}; it must be more than zero")
        if self.running is not None:
            RunCondition.parse(self.running)


class GroupConfig(WatchSettings, frozen=True, kw_only=True):
    """A key that a group leaves unset takes its top-level value, except for `model`."""

    machines: Annotated[str, Meta(min_length=1)]
