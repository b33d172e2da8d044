"""Each machine's own clock, and what to make of a stamp that does not follow on from it.

A late reading moves nothing. A stamp that leaps, or a counter that falls, is held until the
machine's next reading shows whether it was a glitch or the clock has really moved.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.rows import OUT_OF_ORDER, Rows, join
from edge.core.segments import Runs

SKEW_S = 60.0  # by which another clock may honestly differ from ours
_CLOCK_UNSET_BEFORE = 315_532_800.0  # 1980: a device that has not found the time counts from 1970
_LEAP_HORIZONS = 10
_SLACK_INTERVALS = 10


@dataclass(frozen=True, slots=True)
class Pace:
    wall: bool
    horizon: float
    interval: float  # the usual step between readings

    @property
    def slack(self) -> float:
        """As much disorder or gap as is ordinary."""
        return _SLACK_INTERVALS * self.interval

    def leaps(self, clock: Floats, time: Floats, now: float) -> Flags:
        step = time - clock
        if not self.wall:
            return (step > self._stride) & (clock > -np.inf)
        soon = self.soon(now)
        # From a machine that keeps our time; or from one that runs ahead of it, by an odd step.
        ahead = (time > soon) & (step > np.where(clock <= soon, 3 * self.interval, self.slack))
        # A stamp that agrees with our own clock needs no second opinion.
        far = (step > _LEAP_HORIZONS * self.horizon) & (time < now - self.horizon)
        leaps: Flags = (ahead | far | self.gets_set(clock, time)) & (clock > -np.inf)
        return leaps

    def soon(self, now: float) -> float:
        """As far ahead of ours as a sender's clock may honestly be."""
        return now + max(SKEW_S, self.interval)

    def gets_set(self, clock: Floats, time: Floats) -> Flags:
        return (clock < _CLOCK_UNSET_BEFORE) & (time >= _CLOCK_UNSET_BEFORE) & self.wall

    def falls(self, clock: Floats, time: Floats, now: float) -> Flags:
        """Whether a stamp below the clock may be a restart, and not merely late."""
        if self.wall:
            far = clock - time > self.slack
            return (
                far
                & (clock > self.soon(now))
                & (time <= self.soon(now))
                & (time >= _CLOCK_UNSET_BEFORE)
            )
        return (time < clock) & ((clock - time > self._stride) | (time <= clock / 2))

    @property
    def _stride(self) -> float:
        """One bound for a counter's leaps and falls: a glitch too small to be held is then too
        small to make the return from it look like a restart."""
        return self.slack if self.horizon == np.inf else max(self.slack, self.horizon)


class Restart(NamedTuple):
    machine: int
    lap: int  # the one that is over
    last_stamp: float
    next_stamp: float


class Settled(NamedTuple):
    rows: Rows
    restarts: list[Restart]
    late: int
    glitches: int


@dataclass
class Timeline:
    clock: Floats = field(default_factory=lambda: np.empty(0))
    lap: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    in_doubt: dict[int, Rows] = field(default_factory=dict)  # by machine, one row each
    left_at: dict[int, float] = field(default_factory=dict)  # by clocks now in the future
    now: float = 0.0

    @property
    def held(self) -> Rows:
        return join(list(self.in_doubt.values()))

    def grow(self, machines: int) -> None:
        self.clock = grown(self.clock, machines, -np.inf)
        self.lap = grown(self.lap, machines)

    def settle(self, rows: Rows, pace: Pace, now: float) -> Settled:
        """Groups rows by machine, gives each its lap, and moves the clocks."""
        self.now = now
        if self.in_doubt and (answered := self.in_doubt.keys() & rows.machine.tolist()):
            rows = join([*map(self.in_doubt.pop, sorted(answered)), rows])
        rows = rows.by_machine()
        runs = Runs(rows.machine)
        before = runs.previous(rows.time, self.clock)
        odd = (rows.time < before) | pace.leaps(before, rows.time, now)
        rows.lap[:] = self.lap[rows.machine]
        if not odd.any():
            runs.store(rows.time, self.clock)
            return Settled(rows, [], 0, 0)

        troubled = np.logical_or.reduceat(odd, runs.heads)
        self.clock[runs.machines[~troubled]] = rows.time[runs.tails[~troubled]]
        walk = _Walk(self, rows, np.flatnonzero(odd), pace, now)
        for head, tail in zip(runs.heads[troubled], runs.tails[troubled], strict=True):
            walk.through(int(head), int(tail) + 1)
        for row in np.flatnonzero(walk.held).tolist():
            self.in_doubt[int(rows.machine[row])] = rows.single(row)
        return Settled(rows.where(~walk.held), walk.restarts, walk.late, walk.glitches)


class _Walk:
    """Steps from one odd stamp to the next, for the few machines that have any."""

    def __init__(self, timeline: Timeline, rows: Rows, odd: Ints, pace: Pace, now: float) -> None:
        self._timeline, self._rows, self._pace, self._now = timeline, rows, pace, now
        self._odd = np.append(odd, len(rows))
        self.held = np.zeros(len(rows), bool)
        self.restarts: list[Restart] = []
        self.late = self.glitches = 0

    def through(self, row: int, stop: int) -> None:
        time, laps, pace = self._rows.time, self._rows.lap, self._pace
        machine = int(self._rows.machine[row])
        clock, lap = self._timeline.clock[machine], int(self._timeline.lap[machine])
        while row < stop:
            stamp = time[row]
            falls = stamp < clock and pace.falls(clock, stamp, self._now)
            leaps = stamp > clock and pace.leaps(clock, stamp, self._now)
            if (falls or leaps) and row + 1 == stop:
                self.held[row] = True
                break
            confirmed = (falls and stamp < time[row + 1] < clock) or (
                leaps and time[row + 1] - clock > abs(time[row + 1] - stamp)
            )
            if not confirmed and (leaps or stamp < clock):
                self.glitches += bool(leaps)
                self.late += not leaps
                laps[row] = OUT_OF_ORDER
                row += 1
                continue
            if falls or (leaps and pace.gets_set(clock, stamp)):
                last = self._timeline.left_at.pop(machine, float(clock))
                self.restarts.append(Restart(machine, lap, last, float(stamp)))
                lap += 1
            elif leaps and pace.wall and clock <= pace.soon(self._now) < stamp:
                self._timeline.left_at[machine] = float(clock)
            # Rows up to the next odd one each follow on from this.
            end = min(int(self._odd[np.searchsorted(self._odd, row, "right")]), stop)
            laps[row:end] = lap
            clock, row = time[end - 1], end
        self._timeline.clock[machine], self._timeline.lap[machine] = clock, lap
