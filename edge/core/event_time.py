"""Each machine's own clock, and what to make of a stamp that does not follow on from it.

A late reading moves nothing. A stamp that leaps, or a counter that falls, is held until the
machine's next reading shows whether it was a glitch or the clock has really moved.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.rows import OUT_OF_ORDER, Rows, join
from edge.core.segments import Segments

SKEW_S = 60.0  # by which another clock may honestly differ from ours
_CLOCK_UNSET_BEFORE = 315_532_800.0  # 1980: a device that has not found the time counts from 1970
_LEAP_HORIZONS = 10
_SLACK_INTERVALS = 10


@dataclass(frozen=True, slots=True)
class TimeBase:
    """How a fleet tells the time, and so which stamps are odd."""

    wall: bool  # or else each machine has a counter, such as cycles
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
            far, soon = clock - time > self.slack, self.soon(now)
            return far & (clock > soon) & (time <= soon) & (time >= _CLOCK_UNSET_BEFORE)
        return (time < clock) & ((clock - time > self._stride) | (time <= clock / 2))

    @property
    def _stride(self) -> float:
        """One bound for a counter's leaps and falls: a glitch too small to be held is then too
        small to make the return from it look like a restart."""
        return self.slack if self.horizon == np.inf else max(self.slack, self.horizon)


class Restart(NamedTuple):
    machine: int
    clock_epoch: int  # the one that is over
    last_stamp: float
    next_stamp: float


class Placed(NamedTuple):
    """Rows with their clock epochs, and what was odd about their stamps."""

    rows: Rows
    restarts: list[Restart]
    late: int
    glitches: int


@dataclass
class Timeline:
    clock: Floats = field(default_factory=lambda: np.empty(0))  # each machine's latest stamp
    clock_epoch: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    in_doubt: dict[int, Rows] = field(default_factory=dict)  # held rows, one a machine
    left_at: dict[int, float] = field(default_factory=dict)  # last stamp before a leap ahead
    now: float = 0.0  # our own time at the last step

    @property
    def held(self) -> Rows:
        return join(list(self.in_doubt.values()))

    def grow(self, machines: int) -> None:
        self.clock = grown(self.clock, machines, -np.inf)
        self.clock_epoch = grown(self.clock_epoch, machines)

    def place(self, rows: Rows, time_base: TimeBase, now: float) -> Placed:
        """Groups rows by machine, gives each its clock epoch, and moves the clocks."""
        self.now = now
        if self.in_doubt and (answered := self.in_doubt.keys() & rows.machine.tolist()):
            rows = join([*map(self.in_doubt.pop, sorted(answered)), rows])
        rows = rows.by_machine()
        segments = Segments(rows.machine)
        before = segments.previous(rows.time, self.clock)
        odd = (rows.time < before) | time_base.leaps(before, rows.time, now)
        rows.clock_epoch[:] = self.clock_epoch[rows.machine]
        if not odd.any():
            segments.store(rows.time, self.clock)
            return Placed(rows, [], 0, 0)

        troubled = np.logical_or.reduceat(odd, segments.starts)
        self.clock[segments.keys[~troubled]] = rows.time[segments.ends[~troubled]]
        walk = _OddStamps(self, rows, np.flatnonzero(odd), time_base, now)
        for head, tail in zip(segments.starts[troubled], segments.ends[troubled], strict=True):
            walk.through(int(head), int(tail) + 1)
        for row in np.flatnonzero(walk.held).tolist():
            self.in_doubt[int(rows.machine[row])] = rows.single(row)
        return Placed(rows.where(~walk.held), walk.restarts, walk.late, walk.glitches)


class _OddStamps:
    """Steps from one odd stamp to the next, for the few machines that have any."""

    def __init__(
        self, timeline: Timeline, rows: Rows, odd: Ints, time_base: TimeBase, now: float
    ) -> None:
        self._timeline, self._rows, self._time_base, self._now = timeline, rows, time_base, now
        self._odd = np.append(odd, len(rows))
        self.held = np.zeros(len(rows), bool)
        self.restarts: list[Restart] = []
        self.late = self.glitches = 0

    def through(self, row: int, stop: int) -> None:
        time, clock_epochs, time_base = self._rows.time, self._rows.clock_epoch, self._time_base
        machine = int(self._rows.machine[row])
        clock, clock_epoch = self._timeline.clock[machine], int(self._timeline.clock_epoch[machine])
        while row < stop:
            stamp = time[row]
            falls = stamp < clock and time_base.falls(clock, stamp, self._now)
            leaps = stamp > clock and time_base.leaps(clock, stamp, self._now)
            if (falls or leaps) and row + 1 == stop:
                self.held[row] = True
                break
            confirmed = (falls and stamp < time[row + 1] < clock) or (
                leaps and time[row + 1] - clock > abs(time[row + 1] - stamp)
            )
            if not confirmed and (leaps or stamp < clock):
                self.glitches += bool(leaps)
                self.late += not leaps
                clock_epochs[row] = OUT_OF_ORDER
                row += 1
                continue
            if falls or (leaps and time_base.gets_set(clock, stamp)):
                last = self._timeline.left_at.pop(machine, float(clock))
                self.restarts.append(Restart(machine, clock_epoch, last, float(stamp)))
                clock_epoch += 1
            elif leaps and time_base.wall and clock <= time_base.soon(self._now) < stamp:
                self._timeline.left_at[machine] = float(clock)
            # Rows up to the next odd one each follow on from this.
            end = min(int(self._odd[np.searchsorted(self._odd, row, "right")]), stop)
            clock_epochs[row:end] = clock_epoch
            clock, row = time[end - 1], end
        self._timeline.clock[machine], self._timeline.clock_epoch[machine] = clock, clock_epoch
