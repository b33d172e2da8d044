"""Each machine's own clock, and what to make of a stamp that does not follow on from it.

A stamp that leaps, or a counter that falls, is held until the machine's next reading shows whether
it was a glitch. A counter that has really restarted begins a new clock epoch, and so a new life.

A wall clock's trouble ends no life. A stamp below the clock is late, and moves nothing, unless a
run of them shows that the clock has stepped back. The run is then followed: as it is stamped, if
the stamps before it were the wrong ones, and otherwise with an offset that corrects it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, grown
from edge.core.rows import OUT_OF_ORDER, Rows, join
from edge.core.segments import Segments
from edge.core.time_base import SKEW_S, TimeBase

_GAP_STEPS = 10  # a step this many times the one before is a gap
_DAY_S = 86_400.0  # no time zone puts a clock further ahead
_RESET_S = 366 * _DAY_S  # nothing stores readings for this long, so the clock was reset
_SHORT_RUN, _LONG_RUN = 3, 30  # readings

LifeStart = Callable[[int, float], float]  # when a machine's life around this stamp began


class Restart(NamedTuple):
    machine: int
    clock_epoch: int  # the one that is over
    last_stamp: float


@dataclass
class Placed:
    """Rows with their clock epochs and corrected stamps, and what was odd about those."""

    rows: Rows
    restarts: list[Restart] = field(default_factory=list)
    stepped: list[int] = field(default_factory=list)  # machines whose wall clock was followed back
    late: int = 0
    glitches: int = 0


class Gap(NamedTuple):
    start: float
    end: float
    real: bool  # our own clock bears it out, so late readings within it are a backlog


class LateRun(NamedTuple):
    """A machine's latest readings, all behind its clock and in order among themselves."""

    first: float
    last: float
    readings: int
    since: float  # on our clock


@dataclass
class Timeline:
    now: float = 0.0  # our own time at the last step
    # By machine.
    clock: Floats = field(default_factory=lambda: np.empty(0))  # the latest stamp that was in order
    first: Floats = field(default_factory=lambda: np.empty(0))  # its earliest; inf if none
    clock_epoch: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    step: Floats = field(default_factory=lambda: np.empty(0))  # by which it came to that stamp
    heard_at: Floats = field(default_factory=lambda: np.empty(0))  # and when, on our clock
    gap: Floats = field(default_factory=lambda: np.empty((0, len(Gap._fields))))  # its latest
    in_doubt: dict[int, Rows] = field(default_factory=dict)  # a held row
    late_runs: dict[int, LateRun] = field(default_factory=dict)
    offsets: dict[int, float] = field(default_factory=dict)  # added to its stamps

    @property
    def held(self) -> Rows:
        return join(list(self.in_doubt.values()))

    def grow(self, machines: int) -> None:
        self.clock = grown(self.clock, machines, -np.inf)
        self.clock_epoch = grown(self.clock_epoch, machines)
        self.step, self.heard_at = (
            grown(self.step, machines, np.inf),
            grown(self.heard_at, machines),
        )
        self.gap, self.first = grown(self.gap, machines), grown(self.first, machines, np.inf)

    def place(self, rows: Rows, time_base: TimeBase, now: float, life_start: LifeStart) -> Placed:
        """Groups rows by machine, gives each its clock epoch, and moves the clocks."""
        self.now = now
        if self.in_doubt and (answered := self.in_doubt.keys() & rows.machine.tolist()):
            rows = join([*map(self.in_doubt.pop, sorted(answered)), rows])
        rows = rows.by_machine()
        rows.clock_epoch[:] = self.clock_epoch[rows.machine]
        segments = Segments(rows.machine)
        before = segments.previous(rows.time, self.clock)
        if len(new := np.flatnonzero(before == -np.inf)):
            self.first[rows.machine[new]] = rows.time[new]
        odd = (rows.time < before) | time_base.leaps(before, rows.time, now)
        if self.late_runs or self.offsets:
            odd |= np.isin(rows.machine, [*self.late_runs, *self.offsets])
        if not odd.any():
            self._advance(rows.time, segments, before)
            return Placed(rows)

        troubled = np.logical_or.reduceat(odd, segments.starts)
        if (calm := ~np.repeat(troubled, segments.ends - segments.starts + 1)).any():
            self._advance(rows.time[calm], Segments(rows.machine[calm]), before[calm])
        placed, held = Placed(replace(rows, time=rows.time.copy())), np.zeros(len(rows), bool)
        for first, last in zip(segments.starts[troubled], segments.ends[troubled], strict=True):
            clock = _MachineClock(self, int(rows.machine[first]), time_base, life_start, placed)
            if held_back := clock.place(int(first), int(last) + 1):
                self.in_doubt[clock.machine], held[last] = rows.single(last), held_back
        return replace(placed, rows=placed.rows.where(~held))

    def _advance(self, time: Floats, segments: Segments, before: Floats) -> None:
        """For machines whose stamps all follow on."""
        step = time - before
        gaps = np.flatnonzero(_is_gap(step, segments.previous(step, self.step)))
        if len(gaps):
            machines = segments.key[gaps]
            waited = (self.now - self.heard_at[machines]) * segments.first[gaps]
            real = _is_real(time[gaps], step[gaps], waited, self.now)
            self.gap[machines] = np.column_stack([before[gaps], time[gaps], real])
        segments.store(step, self.step)
        segments.store(time, self.clock)
        self.heard_at[segments.keys] = self.now


def _is_gap(step: Floats | float, earlier_step: Floats | float) -> Flags:
    """A machine's first stamp ends a gap too, as its step is infinite."""
    return np.asarray((step >= _GAP_STEPS * earlier_step) & (step >= SKEW_S))


def _is_real(
    time: Floats | float, step: Floats | float, waited: Floats | float, now: float
) -> Flags:
    first_and_plausible = (step == np.inf) & np.less(time, now + _DAY_S)
    return np.asarray(
        (np.abs(time - now) <= SKEW_S) | (np.abs(step - waited) <= SKEW_S) | first_and_plausible
    )


class _MachineClock:
    """Takes one machine's rows one by one. Only those with an odd stamp come this way."""

    def __init__(
        self,
        timeline: Timeline,
        machine: int,
        time_base: TimeBase,
        life_start: LifeStart,
        placed: Placed,
    ) -> None:
        self.machine, self._timeline, self._time_base = machine, timeline, time_base
        self._life_start, self._placed, self._now = life_start, placed, timeline.now
        self._clock, self._step = float(timeline.clock[machine]), float(timeline.step[machine])
        self._offset = timeline.offsets.pop(machine, 0.0)
        self._run = timeline.late_runs.pop(machine, None)

    def place(self, start: int, stop: int) -> bool:
        """Returns whether the last row is held."""
        timeline, machine, rows = self._timeline, self.machine, self._placed.rows
        stamps: list[float] = rows.time[start:stop].tolist()
        held = False
        for row, stamp, following in zip(
            range(start, stop), stamps, [*stamps[1:], None], strict=True
        ):
            in_order = self._judge(stamp, following)
            if held := in_order is None:
                break
            if in_order:
                rows.time[row] = self._move_to(stamp + self._offset)
            rows.clock_epoch[row] = timeline.clock_epoch[machine] if in_order else OUT_OF_ORDER
        timeline.clock[machine], timeline.step[machine] = self._clock, self._step
        if self._offset:
            timeline.offsets[machine] = self._offset
        if self._run:
            timeline.late_runs[machine] = self._run
        return held

    def _judge(self, stamp: float, following: float | None) -> bool | None:
        """Whether the stamp is to be followed; None if only the next one can tell."""
        clock, time, time_base = self._clock, stamp + self._offset, self._time_base
        if abs(stamp - clock) < abs(time - clock) and (stamp >= clock or self._offset > _RESET_S):
            return self._follow(stamp, as_stamped=True)  # the clock has been put right
        at = np.array(clock), np.array(time)
        falls = time < clock and not time_base.wall and time_base.falls(*at)
        suspect = time - clock > time_base.interval
        if falls or (suspect and time_base.leaps(*at, self._now)):
            if following is None:
                return None
            following += self._offset
            if falls and time < following < clock:
                epoch = int(self._timeline.clock_epoch[self.machine])
                self._placed.restarts.append(Restart(self.machine, epoch, clock))
                self._timeline.clock_epoch[self.machine] += 1
                return True
            if not falls:
                confirmed = following - clock > abs(following - time)
                self._placed.glitches += not confirmed
                if confirmed and self._skips_to_planned_work(time):
                    return self._follow(stamp, as_stamped=False)
                return confirmed
        if time >= clock or (time_base.wall and self._has_stepped_back(stamp)):
            return True
        self._placed.late += 1
        return False

    def _skips_to_planned_work(self, time: float) -> bool:
        """Whether a clock that kept our time has leapt past a repair that is yet to be done."""
        heard_at, time_base = float(self._timeline.heard_at[self.machine]), self._time_base
        kept_time = heard_at < self._now and abs(self._clock - heard_at) <= time_base.slack
        begun = self._life_start(self.machine, time)
        return time_base.wall and kept_time and begun > time_base.soon(max(self._now, self._clock))

    def _has_stepped_back(self, stamp: float) -> bool:
        """Adds a late stamp to the run, and follows that if it cannot be a backlog."""
        clock, now, time, run = self._clock, self._now, stamp + self._offset, self._run
        if run and 0 < run.last - time < 2 * _DAY_S:
            return False  # late even by the run's own clock
        if run and 0 <= time - run.last < clock - time + _DAY_S:
            self._run = run = run._replace(last=time, readings=run.readings + 1)
        else:
            self._run = run = LateRun(time, time, 1, now)
        gap = Gap(*self._timeline.gap[self.machine].tolist())
        in_gap, lasted, waited = gap.start <= time < gap.end, time - run.first, now - run.since
        if in_gap and not gap.real:
            # The stamps since the gap were the wrong ones, once this run has outlasted them.
            lone = clock == gap.end and (gap.start == -np.inf or time - gap.start < clock - time)
            if lone or (run.readings >= _SHORT_RUN and lasted >= clock - gap.end):
                self._placed.stepped.append(self.machine)
                return True
        in_gap &= not gap.real or gap.end - gap.start < _RESET_S
        if clock - time > _RESET_S and run.readings > 1 and not in_gap:
            return self._follow(stamp, as_stamped=False)
        # A backlog comes faster than it was stamped, and a running clock keeps pace with ours.
        if run.readings >= _SHORT_RUN and waited >= SKEW_S and abs(lasted - waited) <= waited / 4:
            return self._follow(stamp, as_stamped=in_gap or abs(stamp - now) <= SKEW_S)
        if run.readings >= _LONG_RUN and lasted >= self._time_base.horizon and not in_gap:
            return self._follow(stamp, as_stamped=not self._offset)
        return False

    def _follow(self, stamp: float, as_stamped: bool) -> bool:
        """Never back into an earlier life, whose end would then be undone."""
        self._placed.stepped.append(self.machine)
        began = self._life_start(self.machine, self._clock)
        if as_stamped and (stamp >= self._clock or stamp > began):
            self._offset = 0.0
        else:
            waited = self._now - float(self._timeline.heard_at[self.machine])
            lasted = self._run.last - self._run.first if self._run else 0.0
            self._offset = self._clock + max(waited, lasted) - stamp
        return True

    def _move_to(self, time: float) -> float:
        timeline, machine, step = self._timeline, self.machine, time - self._clock
        if step < 0:
            timeline.gap[machine] = 0
        elif step >= SKEW_S and _is_gap(step, self._step):
            waited = self._now - timeline.heard_at[machine]
            timeline.gap[machine] = self._clock, time, _is_real(time, step, waited, self._now)
        self._step = step if step >= 0 else min(self._step, self._time_base.interval)
        self._clock, self._run, timeline.heard_at[machine] = time, None, self._now
        return time
