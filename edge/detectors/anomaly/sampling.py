"""Thins each life's rows to about 500 samples per learning period.

More would add cost and no knowledge, since all that is judged is averaged over many samples.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.segments import Segments
from edge.detectors.anomaly.state_layout import AGE, CLOCK, HEARD, LAST, SAMPLED, Tables

TICKS = 499  # a prime, so that the samples fall in step with no cycle of the machine's
# No gap counts for more, so a period holds 24 readings at least. Nor is a value held for longer.
LONGEST_STEP = 1 / 24
_NUDGE = 1e-7  # keeps the clock off zero, and round stamps off the edges of ticks
_LARGEST = 1e15  # beyond this a number is a logger's code, and its square a danger


@dataclass(frozen=True, slots=True)
class Samples:
    """Each signal's latest value at each sample; zero if it has had none."""

    row: Ints
    life: Ints
    clock: Floats  # running time, in learning periods
    progress: Floats  # the same with stops counted: the learning ends at 1
    step: Floats
    values: Floats  # sample by slot
    ages: Floats  # of the values; inf if there has been none
    conditions: Floats  # sample by condition
    condition_ages: Floats

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: Flags) -> Self:
        if keep.all():
            return self
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))


def is_recent(age: Floats) -> Flags:
    return age <= LONGEST_STEP + 1 / TICKS


def sample(
    values: Floats, conditions: Floats, spent: Floats, segments: Segments, tables: Tables
) -> Samples:
    """`values` and `conditions` have a column per row. `spent` has a row for each: the running time
    and all the time since the last, in learning periods."""
    lives, spent = tables.lives, np.minimum(spent, LONGEST_STEP)
    stored = lives[:, CLOCK : AGE + 1]
    ticked = np.where(lives[:, SAMPLED] > 0, np.ceil((lives[:, AGE] + _NUDGE) * TICKS), 0)
    clock, progress = segments.accumulate(np.ones((len(spent), 1)), spent, stored).T + _NUDGE
    tick = np.ceil(progress * TICKS)
    rows = np.flatnonzero(tick > segments.previous(tick, ticked))
    life, taken = segments.key[rows], Segments(segments.key[rows])
    steps = clock[rows] - taken.previous(clock[rows], lives[:, SAMPLED])
    taken.store(clock[rows], lives[:, SAMPLED])
    return Samples(
        rows,
        life,
        clock[rows],
        progress[rows],
        steps,
        *_hold(values, clock, rows, segments, tables.signals),
        *_hold(conditions, clock, rows, segments, tables.conditions),
    )


def _hold(
    values: Floats, clock: Floats, rows: Ints, segments: Segments, notes: Floats
) -> tuple[Floats, Floats]:
    """Each series' latest value at `rows`, and its age."""
    present = np.abs(values) < _LARGEST
    if present.all():
        last, heard = values.T, np.broadcast_to(clock[:, None], values.T.shape)
    else:
        # Only the few cells that lack a value are looked up.
        last, heard = values.T.copy(), clock[:, None].repeat(len(values), axis=1)
        known = np.flatnonzero(np.append(True, present)) - 1
        gaps = np.flatnonzero(~present)
        series, row = np.divmod(gaps, len(clock))
        source = known[gaps - np.arange(len(gaps))] - series * len(clock)
        life = segments.key[row]
        here = (source >= 0) & (segments.key[source := np.maximum(source, 0)] == life)
        last[row, series] = np.where(here, values[series, source], notes[life, series, LAST])
        heard[row, series] = np.where(here, clock[source], notes[life, series, HEARD])
    segments.store(last, notes[..., LAST])
    segments.store(heard, notes[..., HEARD])
    heard = heard[rows]
    return last[rows], np.where(heard > 0, clock[rows, None] - heard, np.inf)
