"""Tells when machines run. A stopped or starting one is not judged, and its time stands still."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.readings import align_any_case
from edge.core.rows import Rows
from edge.core.run_condition import RunCondition
from edge.core.segments import Segments
from edge.detectors.base import Screen

VERSION = 1  # of the columns below, as for a detector's state
# WORKED is running time since the life began or was told to learn again; _TOTAL, in the whole life.
_TIME, _WORKING, WORKED, _TOTAL, _STOPPED, _HAS_STARTED, _STARTED_AT, _STARTUP_CUT = range(8)
_STEPPED_BACK, WIDTH = 8, 9  # by how much its stamps have gone back in this life
_OF_LAST_RUN = 0.25  # the longest start-up, so that a machine that runs in bursts is still judged


class RunState(NamedTuple):
    """Per row."""

    time: Floats  # the stamp, plus what keeps it from ever going back
    working: Flags  # running, and past its start-up
    step: Floats  # running time since the previous row
    worked: Floats
    uptime: Floats  # since the last start
    clock: Floats  # for alarms' delays
    unknown: Flags | None  # lack the rule's signals, and so count as their predecessor does
    suspect: Flags | None  # count as working only so that their broken signal is checked


@dataclass(frozen=True, slots=True)
class RunRule:
    running: RunCondition | None = None
    startup: float = 0.0

    def apply(
        self, rows: Rows, segments: Segments, state: Floats, screen: Screen | None
    ) -> RunState:
        time, working = _monotonic(rows.time, segments, state), np.ones(len(rows), bool)
        uptime, unknown, suspect = np.full(len(rows), np.inf), None, None
        if self.running:
            runs_now, known, broken = _read(self.running, rows, screen)
            unknown = None if known.all() else ~known
            stopped = segments.latest(known, ~runs_now, state[:, _STOPPED] > 0, False)
            uptime, startup = self._starts(time, stopped, segments, state)
            working = ~stopped & (uptime >= startup)
            if broken is not None:
                suspect, working = broken & ~working, working | broken
        was_working = segments.previous(working, state[:, _WORKING] > 0)
        step = (time - segments.previous(time, state[:, _TIME])) * (working & was_working)
        segments.store(time, state[:, _TIME])
        segments.store(working, state[:, _WORKING])
        sums = segments.accumulate(
            np.ones((len(rows), 1)), np.column_stack([step, step]), state[:, WORKED : _TOTAL + 1]
        )
        clock = sums[:, 1] if self.running else time
        return RunState(time, working, step, sums[:, 0], uptime, clock, unknown, suspect)

    def _starts(
        self, time: Floats, stopped: Flags, segments: Segments, state: Floats
    ) -> tuple[Floats, Floats]:
        """The time since the last start, and how long that start-up lasts."""
        was_stopped = segments.previous(stopped, state[:, _STOPPED] > 0)
        starts, stops = was_stopped & ~stopped, stopped & ~was_stopped
        has_started = segments.latest(starts, starts, state[:, _HAS_STARTED] > 0, False)
        started = segments.latest(starts, time, state[:, _STARTED_AT], 0)
        uptime = np.where(has_started, time - started, np.inf)
        too_long = np.maximum(self.startup - _OF_LAST_RUN * uptime, 0)
        cut = segments.latest(stops, too_long, state[:, _STARTUP_CUT], 0)
        segments.store(
            np.column_stack([stopped, has_started, started, cut]),
            state[:, _STOPPED : _STARTUP_CUT + 1],
        )
        return uptime, self.startup - cut


def _monotonic(stamps: Floats, segments: Segments, state: Floats) -> Floats:
    """After a clock's glitch, stamps go back. Time then stands still for that row, and runs on."""
    added = state[:, _STEPPED_BACK]
    # A life's first row has no row before it, and is known by its stored time of zero.
    before = np.where(state[:, _TIME] == 0, -np.inf, state[:, _TIME] - added)
    back = np.maximum(segments.previous(stamps, before) - stamps, 0)
    if not (back.any() or added.any()):
        return stamps
    return stamps + segments.accumulate(np.ones(len(stamps)), back, added)


def _read(
    running: RunCondition, rows: Rows, screen: Screen | None
) -> tuple[Flags, Flags, Flags | None]:
    """Whether each row runs, whether it can tell, and whether only a broken value says stop."""
    values = align_any_case(rows.values, rows.signals, running.signals)
    runs, known = running.holds(values)
    if screen is None or runs.all():
        return runs, known, None
    broken = np.zeros(values.shape, bool)
    broken[~runs] = np.column_stack(
        [*map(screen.impossible, running.signals, values[~runs].T, strict=True)]
    )
    if not broken.any():
        return runs, known, None
    runs, known = running.holds(np.where(broken, np.nan, values))
    return runs, known, broken.any(axis=1) & ~known
