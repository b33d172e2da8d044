"""When scores become an alarm: two thresholds, and a delay each way on the machine's clock."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, grown
from edge.core.segments import Segments


@dataclass(frozen=True, slots=True)
class AlarmRule:
    raise_at: float
    clear_at: float  # lower, so that a score hovering near one threshold is one episode
    raise_after: float
    clear_after: float


class Changes(NamedTuple):
    firing: Flags
    raised: Flags
    cleared: Flags  # by the scores
    life_ended: Flags  # was firing when a new life began


@dataclass
class Alarm:
    """Per machine. An alarm is only on or off; an alert is what people are told of it."""

    firing: Flags = field(default_factory=lambda: np.empty(0, bool))
    side: Floats = field(default_factory=lambda: np.empty(0))  # +1 high, -1 low, 0 neither
    since: Floats = field(default_factory=lambda: np.empty(0))  # when it came to that side

    def grow(self, machines: int) -> None:
        self.firing = grown(self.firing, machines)
        self.side = grown(self.side, machines)
        self.since = grown(self.since, machines)

    def advance(
        self,
        segments: Segments,
        time: Floats,
        score: Floats,
        rule: AlarmRule,
        paused: Flags | None = None,
    ) -> Changes:
        """A `paused` row, at which `time` stands still, neither ends a streak nor adds to it."""
        high = score >= rule.raise_at
        paused = paused if paused is not None and paused.any() else None
        pending = paused is not None and (self.side[segments.keys] > 0).any()
        if not (pending or high.any() or self.firing[segments.keys].any()):
            # All is well, as it nearly always is. No streak of low scores matters before a raise.
            self.side[segments.keys] = 0
            return Changes(high, high, high, high)
        # A score of NaN is on neither side: it never clears an alarm.
        side = high.astype(float) - (score < rule.clear_at)
        decides = side != 0
        if paused is not None:
            side = segments.latest(~paused, side, self.side, 0)
        since = segments.latest(side != segments.previous(side, self.side, 0), time, self.since, 0)
        delay = np.where(high, rule.raise_after, rule.clear_after)
        firing = segments.latest(decides & (time - since >= delay), high, self.firing, False)
        before = segments.previous(firing, self.firing)
        was = before & ~segments.fresh
        for column, stored in ((firing, self.firing), (side, self.side), (since, self.since)):
            segments.store(column, stored)
        return Changes(firing, firing & ~was, was & ~firing, before & segments.fresh)

    def reset(self, machine: int) -> None:
        self.firing[machine], self.side[machine] = False, 0
