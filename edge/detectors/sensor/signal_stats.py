"""Follows how each signal of each life behaves.

No value is left out for having been judged broken, so a batch needs no second pass. What is learned
is instead made of counts, bounded steps and second-longest pauses, which one fault hardly moves.
Only five fields change with every reading: the counts are sampled, and the rest change rarely.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.detectors.running_stats import Cells, Lookup, Trails, cells, rows_with

# Fields of the notes. A Gait takes five, and a record two: the longest and the second longest.
_LAST, _STEP, _HELD, _ABSENT, _SENT, _STOPPED, _WIGGLES = range(7)
_HOLDS, _GAPS, WIDTH = 11, 13, 15

FULL = 100.0  # per cent: like zero, an end of the scale at which a signal may rest
KNOWN = 8  # values before a signal is missed, and wiggles before it is expected to move
_JUMP = 3  # usual steps
_NEAR = 0.1  # of FULL
_PLUNGE = 4  # times
_TOGETHER = 3  # readings
_BRIEF = 3  # rows: a pause no longer than this sets no record
_CENTRED = 0.15  # of its changes
_ALL_ROWS, _SPARSEST = 128, 32  # a life's first rows all count; in the end, one in this many
_GOLDEN = (5**0.5 - 1) / 2  # its multiples keep step with no signal's period


class Gait(NamedTuple):
    """How some cells' signals had moved until then."""

    wiggles: Floats  # turns to a third value, which ramps, counters and flags never make
    changes: Floats
    pauses: Floats  # changes that a repeat followed
    travel: Floats
    crossings: Floats  # of zero or FULL, and short stays at zero

    def jumped(self, step: Floats) -> Flags:
        return np.abs(step) * self.changes > _JUMP * self.travel

    @property
    def centred(self) -> Flags:
        """Zero or FULL is in the midst of its range, and no end of it."""
        return self.crossings > _CENTRED * self.changes


@dataclass(frozen=True, slots=True)
class Rests:
    """Tells the flat values that are no fault."""

    gait: Lookup
    stopped: Lookup  # whether the signal last came to zero together with another's fall

    def at(self, at: Cells, values: Floats, steps: Floats) -> Flags:
        """It eased to an end of its scale, or it is at or near zero while the machine stands."""
        gait, value, step = Gait(*self.gait(at)), values[at], steps[at]
        gently = ~gait.jumped(step) | (np.abs(step) <= _NEAR * value)
        clear_reason = ((value == 0) | (value == FULL)) & gently & ~gait.centred
        row, slot = cells(values[at[0]] == 0)
        stands = np.bincount(row, self.stopped((at[0][row], slot))[0], len(value)) > 0
        low = ~gait.jumped(value) | (np.abs(value) < np.abs(step))
        own = self.stopped(at)[0] > 0
        rests: Flags = clear_reason | np.where(value == 0, own, stands & low)
        return rests


@dataclass(frozen=True, slots=True)
class Habits:
    """Row by slot, as each signal stands after each row."""

    last: Floats
    before: Floats  # the last, before this row
    step: Floats  # by which it came to its last value
    held: Floats  # values since then
    absent: Floats  # rows since its last value
    sent: Floats
    lively: Flags  # may have wiggled enough to be expected to move
    rests: Rests
    holds: Lookup  # the two longest that are over, rests aside
    gaps: Lookup


def follow(trails: Trails, values: Floats, rows: Floats, may_stop: Flags) -> Habits:
    """`rows` counts each life's rows, and `may_stop` marks those that could be of a stop."""
    sent = values == values
    count = trails.carry(_SENT, sent)
    was_absent, absent = trails.streak(_ABSENT, 1.0, sent)
    ended = (was_absent > _BRIEF) & sent
    if ended.any():
        ended &= (count > 1) & (was_absent > trails.stored(_GAPS + 1))
    gaps = trails.records(_GAPS, was_absent, ended)

    before, last = trails.latest(_LAST, sent, values)
    changed = last != before
    earlier, step = trails.latest(_STEP, changed, last - before)
    was_held, held = trails.streak(_HELD, sent, changed)

    weight = np.minimum(np.maximum(rows / _ALL_ROWS, 1), _SPARSEST)
    some = np.flatnonzero(np.modf(rows * _GOLDEN)[0] * weight < 1)
    sampled = (each.take(some, axis=0) for each in (before, last, earlier, was_held, held, count))
    gait = trails.carry_at(some, _WIGGLES, _strides(weight[some, None], *sampled))

    stopped = trails.unchanged(_STOPPED, 1)
    if (new_zero := last == 0).any():
        new_zero &= (held <= _TOGETHER) & (step != 0)
    if len(some := rows_with(new_zero)):
        new_zero = new_zero[some]
        stops = _stops(some, new_zero, before[some], last[some], gait) & may_stop[some, None]
        keep = ~(stops | (new_zero & changed[some]))
        stopped = trails.carry_at(some, _STOPPED, stops[..., None].astype(float), keep)
    rests = Rests(gait, stopped)

    ended = (was_held > _BRIEF) & changed
    if ended.any():
        ended &= was_held > trails.stored(_HOLDS + 1)
        if len((at := cells(ended))[0]):
            ended[at] = ~rests.at(at, before, earlier)
    holds = trails.records(_HOLDS, was_held, ended)
    lively = trails.stored(_WIGGLES) >= KNOWN
    return Habits(last, before, step, held, absent, count, lively, rests, holds, gaps)


def _strides(
    weight: Floats,
    before: Floats,
    last: Floats,
    earlier: Floats,
    was_held: Floats,
    held: Floats,
    count: Floats,
) -> Floats:
    """What these rows add to each field of a Gait."""
    strides = np.empty((len(Gait._fields), *last.shape))
    if len(last):
        step, bound = last - before, np.minimum(np.abs(last), np.abs(before))
        crosses = (last * before < 0) | ((last - FULL) * (before - FULL) < 0)
        strides[:] = Gait(
            wiggles=(step * earlier < 0) & (step != -earlier) & (bound > 0),
            changes=step != 0,
            pauses=(held == 1) & (was_held == 0),
            travel=np.minimum(np.abs(step), bound),  # a leap to a wild value counts for little
            crossings=crosses | (before == 0) & (step != 0) & (was_held <= _TOGETHER) & (count > 1),
        )
        strides[1:] *= weight  # wiggles are evidence, and count only as they are seen
    return strides.transpose(1, 2, 0)


def _stops(rows: Ints, new_zero: Flags, before: Floats, last: Floats, lookup: Lookup) -> Flags:
    """Those of the signals that have just come to zero that fell together with another."""
    gait = Gait(*lookup((rows[None], np.arange(last.shape[1])[:, None])))
    plunged = (_PLUNGE * np.abs(last) < np.abs(before)) & (before != 1)  # 1 is only a flag
    fell = (plunged & gait.jumped(last - before) | new_zero & (gait.travel > 0)) & ~gait.centred
    stops: Flags = new_zero & (fell.sum(axis=1, keepdims=True) > fell)
    return stops
