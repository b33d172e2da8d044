"""How long each machine usually goes without a word, and which have gone longer.

Time here is listening time, which stands still while the gateway is disconnected or catching up.
"""

from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown

INTERVALS = 5  # this many missed is silence
LEAST_S = 10.0
_HABITS = 1.5
_HABIT_HALF_LIFE = 7  # in its own lengths: a weekend off is remembered until the next
_WEIGHT = 0.2

# Where a machine stands. One that is WAITING is quiet, and no alert says so at present.
HEARD, ALONE, AMONG_MANY, WAITING = range(4)


@dataclass
class Silence:
    ticks: float = 0.0
    look_at: float = np.inf  # in ticks; nothing can fall due before
    singles: list[float] = field(default_factory=list)  # when machines were last alerted alone
    many_at_most: int = 0  # in the open episode of many
    many_told: int = 0
    many_told_at: float = 0.0
    # Per machine.
    stands: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    heard_at: Floats = field(default_factory=lambda: np.empty(0))
    usual: Floats = field(default_factory=lambda: np.empty((0, 2)))  # between arrivals; stamps
    # The two longest recent gaps. One may have been an outage; two are a habit.
    longest: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def grow(self, machines: int) -> None:
        self.stands = grown(self.stands, machines, HEARD)
        self.heard_at = grown(self.heard_at, machines, np.nan)
        self.usual = grown(self.usual, machines, np.nan)
        self.longest = grown(self.longest, machines)

    def hear(self, machines: Ints, stamp_gaps: Floats) -> None:
        gap = self.ticks - self.heard_at[machines]
        self.heard_at[machines] = self.ticks
        gaps, usual = np.column_stack([gap, stamp_gaps]), self.usual.take(machines, axis=0)
        moved = usual + _WEIGHT * (np.minimum(gaps, INTERVALS * usual) - usual)
        self.usual[machines] = np.where(gaps > 0, np.where(usual > 0, moved, gaps), usual)
        # Shorter gaps than this could not move the limit, and most fleets have only those.
        if gap.max() <= LEAST_S / _HABITS and not self.longest[machines].any():
            return
        gap = np.nan_to_num(gap)
        longest = self.longest[machines].T
        first, second = longest * np.exp2(-gap / (_HABIT_HALF_LIFE * longest + 1e-9))
        longest = np.column_stack(
            [np.maximum(first, gap), np.maximum(second, np.minimum(first, gap))]
        )
        self.longest[machines] = longest * (longest > LEAST_S / _HABITS)

    def forget(self, machine: int) -> None:
        self.stands[machine], self.longest[machine] = HEARD, 0
        self.heard_at[machine] = self.usual[machine] = np.nan

    def allowances(self, clock: Floats) -> Floats:
        """How long each machine may be quiet; NaN until it has a usual interval."""
        arrivals, stamps = self.usual[: len(clock)].T
        habit = _HABITS * self.longest[: len(clock), 1]
        allowance = np.fmax(np.maximum(habit, LEAST_S), INTERVALS * arrivals)
        # A backlog arrives faster than its stamps, and its end is no silence, unless the rest of
        # the fleet has gone on without this machine.
        lively: Flags = self.ticks - self.heard_at[: len(clock)] < allowance / 2
        lively &= clock > -np.inf
        ahead = float(np.median(clock[lively])) if lively.any() else -np.inf
        by_stamps = np.where(ahead > clock + INTERVALS * stamps, 0, INTERVALS * stamps)
        return np.where(
            np.isnan(arrivals) & np.isnan(stamps), np.nan, np.fmax(allowance, by_stamps)
        )
