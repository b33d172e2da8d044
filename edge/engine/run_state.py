"""When machines work. A stopped or starting machine is not judged, and its time stands still."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.readings import align
from edge.core.rows import Rows
from edge.core.run_condition import RunCondition
from edge.core.segments import Segments
from edge.detectors.base import Screen

# The columns of its notes.
_TIME, _WORKING, WORKED, _TOTAL, _STOPPED, _HAS_STARTED, _STARTED, _HASTE, WIDTH = range(9)
_OF_LAST_RUN = 0.25  # the longest start-up, so that a machine that runs in bursts is still judged


class RunState(NamedTuple):
    """Per row."""

    working: Flags
    step: Floats
    worked: Floats
    uptime: Floats
    clock: Floats  # for alarms' delays
    unsure: int  # rows that lack the rule's signals, and so count as their predecessor does
    suspect: Flags | None  # count as working only so that their broken signal is checked


@dataclass(frozen=True, slots=True)
class RunRule:
    running: RunCondition | None = None
    startup: float = 0.0

    def follow(
        self, rows: Rows, segments: Segments, notes: Floats, screen: Screen | None
    ) -> RunState:
        time, working = rows.time, np.ones(len(rows), bool)
        uptime, unsure, suspect = np.full(len(rows), np.inf), 0, None
        if self.running:
            runs_now, known, broken = _read(self.running, rows, screen)
            unsure = len(rows) - int(known.sum())
            stopped = segments.latest(known, ~runs_now, notes[:, _STOPPED] > 0, False)
            uptime, startup = self._starts(time, stopped, segments, notes)
            working = ~stopped & (uptime >= startup)
            if broken is not None:
                suspect, working = broken & ~working, working | broken
        was_working = segments.previous(working, notes[:, _WORKING] > 0)
        step = (time - segments.previous(time, notes[:, _TIME])) * (working & was_working)
        segments.store(time, notes[:, _TIME])
        segments.store(working, notes[:, _WORKING])
        sums = segments.accumulate(
            np.ones((len(rows), 1)), np.column_stack([step, step]), notes[:, WORKED : _TOTAL + 1]
        )
        clock = sums[:, 1] if self.running else time
        return RunState(working, step, sums[:, 0], uptime, clock, unsure, suspect)

    def _starts(
        self, time: Floats, stopped: Flags, segments: Segments, notes: Floats
    ) -> tuple[Floats, Floats]:
        """The time since the last start, and how long that start-up lasts."""
        was_stopped = segments.previous(stopped, notes[:, _STOPPED] > 0)
        starts, stops = was_stopped & ~stopped, stopped & ~was_stopped
        has_started = segments.latest(starts, starts, notes[:, _HAS_STARTED] > 0, False)
        started = segments.latest(starts, time, notes[:, _STARTED], 0)
        uptime = np.where(has_started, time - started, np.inf)
        too_long = np.maximum(self.startup - _OF_LAST_RUN * uptime, 0)
        haste = segments.latest(stops, too_long, notes[:, _HASTE], 0)
        segments.store(np.column_stack([stopped, has_started, started, haste]), notes[:, _STOPPED:])
        return uptime, self.startup - haste


def _read(
    running: RunCondition, rows: Rows, screen: Screen | None
) -> tuple[Flags, Flags, Flags | None]:
    """Whether each row runs, whether it can tell, and whether only a broken value says stop."""
    values = align(rows.values, rows.signals, running.signals)
    segments, known = running.holds(values)
    if screen is None or segments.all():
        return segments, known, None
    broken = np.zeros(values.shape, bool)
    broken[~segments] = np.column_stack(
        [*map(screen.impossible, running.signals, values[~segments].T)]
    )
    if not broken.any():
        return segments, known, None
    segments, known = running.holds(np.where(broken, np.nan, values))
    return segments, known, broken.any(axis=1) & ~known
