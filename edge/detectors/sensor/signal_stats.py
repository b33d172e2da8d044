"""Running statistics of each signal: how it moves, how long it repeats, and how long it is absent.

Broken values are counted too, so that a batch needs no second pass. The statistics are robust
instead: counts, bounded steps and second-longest pauses, which one fault hardly moves.
"""

from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.detectors.running_stats import Cells, Lookup, RunningStats, cells, rows_with

FULL_SCALE = 100.0  # per cent: like zero, an end of the scale at which a signal may stay
_JUMP_STEPS = 3  # a jump is more than this many average steps
_GENTLE_STEP = 0.1  # of full scale
_COLLAPSE = 4  # a signal that falls by this factor may be showing a stop
_STOP_READINGS = 3  # signals that fall within this many readings of each other fall together
_BRIEF_PAUSE = 3  # rows: a hold (a run of repeats) or a gap must be longer to be remembered
_CENTRED = 0.15  # crossings per change
_UNSAMPLED_ROWS, _MAX_STRIDE = 128, 32  # motion counts all the first rows; in the end, one in 32
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples keep step with no signal's period


class MotionStats(NamedTuple):
    """Running totals of how a signal has moved."""

    reversals: Floats  # turns to a third value, which ramps, counters and flags never make
    changes: Floats
    pauses: Floats  # changes that a repeat followed
    distance: Floats  # the sum of its steps' sizes
    crossings: Floats  # of zero or full scale, and short stays at zero

    def is_jump(self, step: Floats) -> Flags:
        return np.abs(step) * self.changes > _JUMP_STEPS * self.distance

    def centred(self) -> Flags:
        """Whether zero or full scale is in the middle of its range, and not an end of it."""
        return self.crossings > _CENTRED * self.changes


# A signal's state columns. The first five change with every row; the rest seldom, to save time.
_LAST, _STEP, _REPEATS, _ABSENT, _RECEIVED, _STOPPED, _REVERSALS = range(7)
_MOTION_END = _REVERSALS + len(MotionStats._fields)
_TOP_HOLD, _SECOND_HOLD, _TOP_GAP, _SECOND_GAP = range(_MOTION_END, _MOTION_END + 4)
# For `peers`: the stamps by which it had been compared at all, and found lively; and the verdicts.
SEEN_AT, LIVELY_AT, FROZEN, EXCUSED, SIGNAL_WIDTH = range(_SECOND_GAP + 1, _SECOND_GAP + 6)


class SignalStats(NamedTuple):
    """Row by slot, as of each row."""

    last: Floats  # the latest value
    before: Floats  # the latest before this row
    step: Floats  # the change that led to `last`
    repeats: Floats  # of `last`, since that change
    absent: Floats  # rows since its last value
    received: Floats  # a count of its values
    final_reversals: Floats  # as of the batch's end: an upper bound that is cheap to read
    motion: Lookup  # the fields of MotionStats
    stopped: Lookup  # whether it last came to zero as another signal fell
    holds: Lookup  # its two longest past runs of repeats, legitimate ones aside
    gaps: Lookup  # its two longest past absences


def update_stats(stats: RunningStats, values: Floats, rows: Floats, may_stop: Flags) -> SignalStats:
    """`rows` counts each machine's rows so far, and `may_stop` marks those that may be a stop."""
    present = ~np.isnan(values)
    received = stats.total(_RECEIVED, present)
    was_absent, absent = stats.streak(_ABSENT, 1.0, present)
    ended = (was_absent > _BRIEF_PAUSE) & present
    if ended.any():
        ended &= (received > 1) & (was_absent > stats.stored(_SECOND_GAP))
    gaps = stats.two_largest(_TOP_GAP, was_absent, ended)

    before, last = stats.latest(_LAST, present, values)
    changed = last != before
    old_step, step = stats.latest(_STEP, changed, last - before)
    old_repeats, repeats = stats.streak(_REPEATS, present, changed)

    stride = np.minimum(np.maximum(rows / _UNSAMPLED_ROWS, 1), _MAX_STRIDE)
    picked = np.flatnonzero(np.modf(rows * _GOLDEN_RATIO)[0] * stride < 1)
    inputs = before, last, old_step, old_repeats, repeats, received
    terms = _motion_terms(stride[picked, None], *(each.take(picked, axis=0) for each in inputs))
    motion = stats.total_at(picked, _REVERSALS, terms)

    stopped = stats.unchanged(slice(_STOPPED, _STOPPED + 1))
    if (new_zero := last == 0).any():
        new_zero &= (repeats <= _STOP_READINGS) & (step != 0)
    if len(zeros := rows_with(new_zero)):
        new_zero = new_zero[zeros]
        stops = _stops(zeros, new_zero, before[zeros], last[zeros], motion) & may_stop[zeros, None]
        keep = ~(stops | (new_zero & changed[zeros]))
        stopped = stats.total_at(zeros, _STOPPED, stops[..., None].astype(float), keep)

    ended = (old_repeats > _BRIEF_PAUSE) & changed
    if ended.any():
        ended &= old_repeats > stats.stored(_SECOND_HOLD)
        if len((at := cells(ended))[0]):
            ended[at] = ~legitimately_flat(at, before, old_step, motion, stopped)
    holds = stats.two_largest(_TOP_HOLD, old_repeats, ended)
    counts = repeats, absent, received, stats.stored(_REVERSALS)
    return SignalStats(last, before, step, *counts, motion, stopped, holds, gaps)


def end_pauses(signals: Floats) -> None:
    """Ends each hold and gap without remembering it, as a repair may have mended its cause."""
    # A signal that never moved must go on having one value more than it has repeats.
    signals[..., _RECEIVED] -= signals[..., _REPEATS]
    signals[..., [_REPEATS, _ABSENT, FROZEN]] = 0


def legitimately_flat(
    at: Cells, values: Floats, steps: Floats, motion_at: Lookup, stopped_at: Lookup
) -> Flags:
    """It came gently to an end of its scale, or it is at or near zero while the machine stands."""
    motion, value, step = MotionStats(*motion_at(at)), values[at], steps[at]
    gently = ~motion.is_jump(step) | (np.abs(step) <= _GENTLE_STEP * value)
    saturated = ((value == 0) | (value == FULL_SCALE)) & gently & ~motion.centred()
    row, slot = cells(values[at[0]] == 0)
    standstill = np.bincount(row, stopped_at((at[0][row], slot))[0], len(value)) > 0
    near_zero = ~motion.is_jump(value) | (np.abs(value) < np.abs(step))
    flat: Flags = saturated | np.where(value == 0, stopped_at(at)[0] > 0, standstill & near_zero)
    return flat


def _motion_terms(stride: Floats, *inputs: Floats) -> Floats:
    """What sampled rows add to each field of MotionStats. Each stands for `stride` rows."""
    before, last, old_step, old_repeats, repeats, received = inputs
    terms = np.empty((len(MotionStats._fields), *last.shape))
    if len(last):
        step, smaller = last - before, np.minimum(np.abs(last), np.abs(before))
        crosses = (last * before < 0) | ((last - FULL_SCALE) * (before - FULL_SCALE) < 0)
        leaves_zero = (before == 0) & (step != 0) & (old_repeats <= _STOP_READINGS) & (received > 1)
        added = MotionStats(*terms)
        added.reversals[:] = (step * old_step < 0) & (step != -old_step) & (smaller > 0)
        added.changes[:] = step != 0
        added.pauses[:] = (repeats == 1) & (old_repeats == 0)
        added.distance[:] = np.minimum(np.abs(step), smaller)  # a wild jump counts for little
        added.crossings[:] = crosses | leaves_zero
        terms[1:] *= stride  # reversals are evidence, so only those that were seen count
    return terms.transpose(1, 2, 0)


def _stops(rows: Ints, new_zero: Flags, before: Floats, last: Floats, motion_at: Lookup) -> Flags:
    """Which of the signals that have just come to zero fell together with another, as in a stop."""
    motion = MotionStats(*motion_at((rows[None], np.arange(last.shape[1])[:, None])))
    collapsed = (_COLLAPSE * np.abs(last) < np.abs(before)) & (before != 1)  # 1 is only a flag
    fell = collapsed & motion.is_jump(last - before) | new_zero & (motion.distance > 0)
    fell &= ~motion.centred()
    stops: Flags = new_zero & (fell.sum(axis=1, keepdims=True) > fell)
    return stops
