"""`[alerts]`: which kinds are raised, and their thresholds and delays."""

from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from edge.config.checks import Limit
from edge.config.section import Section
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.core.hysteresis import AlarmRule

Probability = Annotated[float, Meta(gt=0, le=1)]


class Alerts(Section, frozen=True):
    anomaly: bool = True
    silent: bool = True
    limits: tuple[Limit, ...] = ()
    # Overrides of what the model chose in training.
    raise_at: Probability | None = None
    clear_at: Probability | None = None
    raise_after: str | float | None = None
    clear_after: str | float | None = None

    def __post_init__(self) -> None:
        self._delays()

    def rule(self, trained: AlarmRule, wall: bool) -> AlarmRule:
        raise_at = self.raise_at or trained.raise_at
        clear_at = self.clear_at or trained.clear_at * raise_at / trained.raise_at
        if clear_at >= raise_at:
            raise UserError(
                f"alerts.clear_at is {clear_at:g}; set it below alerts.raise_at ({raise_at:g}) "
                "so that alerts cannot flap"
            )
        delays = {
            key: delay.on_clock(wall, f"alerts.{key}", delay)
            for key, delay in self._delays().items()
        }
        return replace(trained, raise_at=raise_at, clear_at=clear_at, **delays)

    def _delays(self) -> dict[str, Duration]:
        given = {"raise_after": self.raise_after, "clear_after": self.clear_after}
        return {key: Duration.parse(text) for key, text in given.items() if text is not None}
