"""Learns how often each machine reports, and so how long it may be quiet.

Time here is listening time, which stands still while the gateway is disconnected or catching up.
"""

from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown

MIN_TIMEOUT_S = 10.0
_MISSED_INTERVALS = 5
_GAP_MARGIN = 1.5  # times a gap that recurs, such as each night's
_GAP_HALF_LIFE = 7  # in its own lengths: a weekend off is remembered until the next
_SMOOTHING = 0.2

# A machine is QUIET once past its timeout, and GROUPED if a summary alert covers it.
HEARD, QUIET, GROUPED = range(3)


@dataclass
class Staleness:
    listened_s: float = 0.0
    check_at: float = np.inf  # in listening time; nothing can fall due before
    # Per machine.
    status: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    heard_at: Floats = field(default_factory=lambda: np.empty(0))
    intervals: Floats = field(default_factory=lambda: np.empty((0, 2)))  # of arrivals; of stamps
    # The two longest recent gaps. One may have been an outage; two are a pattern.
    longest_gaps: Floats = field(default_factory=lambda: np.empty((0, 2)))

    def grow(self, machines: int) -> None:
        self.status = grown(self.status, machines, HEARD)
        self.heard_at = grown(self.heard_at, machines, np.nan)
        self.intervals = grown(self.intervals, machines, np.nan)
        self.longest_gaps = grown(self.longest_gaps, machines)

    def update(self, machines: Ints, stamp_gaps: Floats) -> None:
        """These machines have just been heard from."""
        gap = self.listened_s - self.heard_at[machines]
        self.heard_at[machines], self.status[machines] = self.listened_s, HEARD
        gaps, usual = np.column_stack([gap, stamp_gaps]), self.intervals.take(machines, axis=0)
        moved = usual + _SMOOTHING * (np.minimum(gaps, _MISSED_INTERVALS * usual) - usual)
        self.intervals[machines] = np.where(gaps > 0, np.where(usual > 0, moved, gaps), usual)
        # Shorter gaps than this could not move the timeout, and most fleets have only those.
        telling = MIN_TIMEOUT_S / _GAP_MARGIN
        if gap.max() <= telling and not self.longest_gaps[machines].any():
            return
        gap, longest = np.nan_to_num(gap), self.longest_gaps[machines].T
        first, second = longest * np.exp2(-gap / (_GAP_HALF_LIFE * longest + 1e-9))
        longest = np.c_[np.maximum(first, gap), np.maximum(second, np.minimum(first, gap))]
        self.longest_gaps[machines] = longest * (longest > telling)

    def forget(self, machine: int) -> None:
        self.status[machine], self.longest_gaps[machine] = HEARD, 0
        self.heard_at[machine] = self.intervals[machine] = np.nan

    def timeouts(self, clock: Floats) -> Floats:
        """How long each machine may be quiet; NaN until it has a usual interval."""
        arrivals, stamps = _MISSED_INTERVALS * self.intervals[: len(clock)].T
        recurring = _GAP_MARGIN * self.longest_gaps[: len(clock), 1]
        timeout = np.fmax(np.maximum(recurring, MIN_TIMEOUT_S), arrivals)
        # A backlog arrives faster than its stamps, and its end is no silence, unless the rest of
        # the fleet has gone on without this machine.
        active: Flags = self.listened_s - self.heard_at[: len(clock)] < timeout / 2
        active &= clock > -np.inf
        fleet_clock = float(np.median(clock[active])) if active.any() else -np.inf
        by_stamps = np.where(fleet_clock > clock + stamps, 0, stamps)
        return np.where(np.isnan(arrivals) & np.isnan(stamps), np.nan, np.fmax(timeout, by_stamps))
