"""`[sensors]` and `[[alerts.limits]]`: the sensor checks and the fixed limits."""

import math
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, field

from edge.config.section import Section, duration

Name = Annotated[str, Meta(min_length=1)]


class Range(Section, frozen=True):
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if self.low is None and self.high is None:
            raise ValueError("it has no bound; set high, low or both")
        _require_rising(self, "low", "high")


class Sensors(Section, frozen=True):
    enabled: bool = True
    ignore: Name | tuple[Name, ...] = ()  # patterns on signals' names
    delay: str | float | None = None
    ranges: dict[str, Range] = field(default_factory=dict)

    def __post_init__(self) -> None:
        duration("delay", self.delay)


class Limit(Range, frozen=True, kw_only=True):
    signal: Name
    machines: Name = "*"
    critical_low: float | None = None
    critical_high: float | None = None
    deadband: float | None = None
    delay: str | float | None = None

    def __post_init__(self) -> None:
        for side in ("low", "high"):
            if getattr(self, side) is None and getattr(self, f"critical_{side}") is not None:
                raise ValueError(f"critical_{side} needs {side} too; the two may be equal")
        super().__post_init__()
        _require_rising(self, "critical_low", "low", or_equal=True)
        _require_rising(self, "high", "critical_high", or_equal=True)
        span = math.inf if self.low is None or self.high is None else self.high - self.low
        if self.deadband is not None and not 0 <= self.deadband < span:
            most = f", and less than from low to high ({span:g})" if span < math.inf else ""
            raise ValueError(
                f"deadband is {self.deadband:g}; give zero or more in the signal's unit{most}"
            )
        duration("delay", self.delay)


def delay_of(table: Sensors | Limit, name: str, wall: bool) -> float | None:
    """In clock units. Which clock runs is known only once the models are loaded."""
    delay = duration("delay", table.delay)
    return delay.on_clock(wall, f"{name}.delay", table.delay) if delay else None


def _require_rising(table: Range, *keys: str, or_equal: bool = False) -> None:
    given = [(key, value) for key in keys if (value := getattr(table, key)) is not None]
    for key, value in given:
        if not math.isfinite(value):
            raise ValueError(f"{key} is {value}; give a finite number, or leave it out")
    for (lower, low), (higher, high) in pairwise(given):
        if low > high or (low == high and not or_equal):
            must = "not be above" if or_equal else "be below"
            raise ValueError(f"{lower} is {low:g}; it must {must} {higher} ({high:g})")
