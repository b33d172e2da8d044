"""How machines are watched: said once at the top of the config, and again in each `[[groups]]`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from edge.config.section import Section
from edge.core.clock import Duration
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
            try:
                given = getattr(self, key)
                amount = 1 if given is None else Duration.parse(given).amount
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
            if not amount and key != "startup":
                raise ValueError(f"{key} is {given}; it must be more than zero")
        if self.running is not None:
            RunCondition.parse(self.running)


class GroupConfig(WatchSettings, frozen=True, kw_only=True):
    """What a group leaves unset is as at the top, but for the model."""

    machines: Annotated[str, Meta(min_length=1)]
