"""Time stamps and durations, on the wall or on a machine's own counter."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

import numpy as np

from edge.arrays import Floats

_UNIT_S = {"d": 86_400.0, "h": 3600.0, "m": 60.0, "s": 1.0}
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*", re.IGNORECASE)
# An epoch of 1e11 seconds is the year 5138, and one of 1e11 milliseconds is 1973.
_LAST_EPOCH_S = 1e11
_LAST_COUNT = 2.0**53


@dataclass(frozen=True, slots=True)
class Duration:
    amount: float  # seconds, or counter units
    wall: bool

    @classmethod
    def parse(cls, text: str | float) -> "Duration":
        match = _DURATION.fullmatch(str(text))
        if not match:
            raise ValueError(
                f"{text!r} is not a duration; write a number with s, m, h or d (24h), "
                "or a bare number for a counter (30)"
            )
        unit = match[2].lower()
        return cls(float(match[1]) * _UNIT_S.get(unit, 1.0), wall=bool(unit))

    def __str__(self) -> str:
        if not self.wall:
            return f"{self.amount:.6g}"
        unit = next((u for u, size in _UNIT_S.items() if self.amount >= 2 * size), "s")
        return f"{self.amount / _UNIT_S[unit]:.3g}{unit}"


@dataclass(frozen=True, slots=True)
class Clock:
    """Inside, a stamp is a float: epoch seconds to the microsecond, or the counter as sent."""

    wall: bool
    zone: tzinfo = UTC  # of stamps that name none

    @property
    def life_unit(self) -> float:
        """Clock units in one unit of remaining life or lead time: an hour, or one count."""
        return _UNIT_S["h"] if self.wall else 1.0

    def from_numbers(self, numbers: Floats) -> Floats:
        """Stamps from counters, or from epochs in s, ms, us or ns. NaN where out of range."""
        if not self.wall:
            return np.where(np.abs(numbers) < _LAST_COUNT, numbers, np.nan)
        unit = np.searchsorted(_LAST_EPOCH_S * np.array([1, 1e3, 1e6]), numbers, side="right")
        valid = np.where((numbers >= 0) & (numbers < _LAST_EPOCH_S * 1e9), numbers, np.nan)
        seconds: Floats = np.round(valid * np.array([1e6, 1e3, 1.0, 1e-3])[unit]) / 1e6
        return seconds

    def candidates(self, stamp: object) -> tuple[float, float]:
        """The first and last moment that a stamp can mean. They differ when clocks go back."""
        try:
            first = last = float(self.from_numbers(np.array([float(str(stamp))]))[0])
        except ValueError:
            first, last = self._from_text(str(stamp))
        if math.isnan(first):
            wanted = "ISO 8601 or an epoch" if self.wall else "a number, as the clock is a counter"
            raise ValueError(f"time {stamp!r:.60} is not {wanted}")
        return first, last

    def parse(self, stamp: object) -> float:
        return self.candidates(stamp)[0]

    def show(self, stamp: float) -> str | float:
        return self.show_all(np.array([stamp]))[0]

    def show_all(self, stamps: Floats) -> list[str | float]:
        """Stamps as we publish them: ISO 8601 in UTC, or the counter."""
        if not self.wall:
            return [int(count) if count.is_integer() else count for count in stamps.tolist()]
        moments = np.round(stamps * 1e6).astype(np.int64).view("datetime64[us]")
        texts = np.datetime_as_string(moments, timezone="UTC").tolist()
        return [text.replace(".000000Z", "Z") for text in texts]

    def _from_text(self, text: str) -> tuple[float, float]:
        try:
            moment = datetime.fromisoformat(text.strip().upper())
            zoned = moment.replace(tzinfo=moment.tzinfo or self.zone)
            first, last = zoned.timestamp(), zoned.replace(fold=1).timestamp()
        except (ValueError, OverflowError):
            return math.nan, math.nan
        if not self.wall or abs(first) >= _LAST_EPOCH_S:
            return math.nan, math.nan
        # In the hour that spring skips, the second fold is the earlier one and means nothing.
        return first, max(first, last)
