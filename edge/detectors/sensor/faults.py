"""What is wrong with a sensor, judged by its own habits."""

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.detectors.running_stats import Cells, cells
from edge.detectors.sensor.signal_stats import KNOWN, Gait, Habits

SOUND, STUCK, FLAT, PLACEHOLDER, OUT_OF_RANGE, MISSING = range(6)
DOUBTED = -1  # discarded, but no fault as yet
Faults = NDArray[np.int8]

# What loggers and registers give for no value: runs of nines, and the ends of 16 and 32 bits.
_NINES = [9999, 99_999, 999_999, 9_999_999, 99_999_999, 9999.9, 9999.99]
_BITS = [32_767, 32_768, 65_535, 3276.7, 3276.8, 6553.5, 2**31 - 1, 2**31, 2**32 - 1]
_PLACEHOLDERS = np.array([-999, -999.9, -999.25, *np.outer([1, -1], _NINES + _BITS).ravel()])
_HUGE = 1e30
_LEAP = 0.2  # of the value: a signal that comes to such a number by less is only passing by
_LEAST_LEAP = _LEAP * np.abs(_PLACEHOLDERS).min()

_LEAST_GAP, _LEAST_HOLD, _LEAST_FLAT = 12, 20, 3  # rows
_BUSY = 0.7
_SELDOM = 4  # rows: news any more often than this is a coarse signal's noise, not events
_EVEN = 2  # periods: pauses up to this long are regular
_BUSY_PAUSES, _SLOW_PERIODS, _WARY = 6, 10, 8
_NEVER_FLAT, _NEVER_ZERO = 10, 50  # repeats, and changes: to discard a zero at first sight
_RARE, _HARDLY = 0.001, 0.02  # of its changes


def find(
    habits: Habits, rows: Floats, bounds: tuple[Floats, Floats] | None
) -> tuple[Faults, Flags]:
    """Row by slot: each fault, and whether it rests on one value alone.

    `rows` counts each life's rows. Each test first sifts out the few cells that could fail it.
    """
    last, held, absent = habits.last, habits.held, habits.absent
    fault, fresh = np.zeros(last.shape, np.int8), held == 0

    if (flat := ((held >= _LEAST_FLAT) | (last == 0)) & habits.lively).any():
        at = cells(flat)
        fault[at] = _stuck(habits, at)
    if (leapt := np.abs(habits.step) >= _LEAST_LEAP).any():
        at = cells(leapt)
        fault[at] = np.where(_placeholder(last[at], habits.step[at]), PLACEHOLDER, fault[at])
    if bounds:
        low, high = bounds
        fault[(fault == PLACEHOLDER) & (last >= low) & (last <= high)] = SOUND
        outside = ((last < low) | (last > high)) & (habits.sent > 0)
        fault[outside] = OUT_OF_RANGE
        fresh &= ~(outside & ((habits.before < low) | (habits.before > high)))
    if (away := absent >= _LEAST_GAP).any():
        at = cells(away & (habits.sent >= KNOWN))
        gone = _missing(habits, at, rows[at[0]])
        fault[at], fresh[at] = np.where(gone, MISSING, fault[at]), fresh[at] & ~gone
    return fault, fresh


def _stuck(habits: Habits, at: Cells) -> Ints:
    gait, (longest, second) = Gait(*habits.rests.gait(at)), habits.holds(at)
    held, busy = habits.held[at], gait.pauses <= (1 - _BUSY) * gait.changes
    value, step = habits.last[at], habits.step[at]
    # A real fault may drive a signal any distance, but does not leave it flat.
    dead = (value == 0) & (second < _NEVER_FLAT) & (gait.changes >= _NEVER_ZERO)
    dead &= gait.crossings <= 1 + _RARE * gait.changes
    chance = np.maximum(2 * second, _LEAST_HOLD * gait.pauses // np.maximum(gait.changes, 1))
    # A change of load is a jump too, and a few equal values may follow one by chance.
    far = gait.jumped(step) & (2 * np.abs(step) >= np.maximum(np.abs(value), np.abs(value - step)))
    flat = busy & far & (dead | (held >= _LEAST_FLAT + chance))
    period = (habits.sent[at] - held) / np.maximum(gait.changes, 1)
    stuck = held >= _too_long(_LEAST_HOLD, busy, period, longest, second)
    # Noise that freezes a little off centre would pass for a shift long before it counts as stuck.
    doubted = (gait.pauses <= _HARDLY * gait.changes) & ~gait.jumped(step) & (held >= _LEAST_FLAT)
    fault: Ints = np.select([flat, stuck, doubted], [FLAT, STUCK, DOUBTED])
    fault *= gait.wiggles >= KNOWN
    if len(some := np.flatnonzero(fault)):
        fault[some] *= ~habits.rests.at((at[0][some], at[1][some]), habits.last, habits.step)
    return fault


def _missing(habits: Habits, at: Cells, rows: Floats) -> Flags:
    (longest, second), sent, absent = habits.gaps(at), habits.sent[at], habits.absent[at]
    busy = sent >= _BUSY * (rows - absent - longest)
    return absent >= _too_long(_LEAST_GAP, busy, (rows - absent) / sent, longest, second)


def _too_long(least: int, busy: Flags, period: Floats, longest: Floats, second: Floats) -> Floats:
    """For a pause in a signal's news, which comes in nearly every row if it is `busy`, and on
    average once a `period`. One whose pauses vary widely, as if logged on change, gets longest."""
    spread = (second + 1) / np.maximum(period, 1)
    erratic = np.maximum(np.where(period > _SELDOM, spread**2, spread) / _EVEN, 1)
    slow = np.maximum(
        _SLOW_PERIODS * (second + 1) * erratic, np.maximum(2 * longest, _WARY * least)
    )
    return np.where(busy, np.maximum(least, _BUSY_PAUSES * second), slow)


def placeholders(values: Floats) -> Flags:
    """With no regard to how the signal came there."""
    found: Flags = np.abs(values) >= _LEAST_LEAP
    found[found] = _placeholder(values[found], values[found])
    return found


def _placeholder(value: Floats, step: Floats) -> Flags:
    # The tolerance takes in a number that has been through single precision.
    listed = (np.abs(value[:, None] / _PLACEHOLDERS - 1) < 1e-7).any(axis=1)
    found: Flags = (listed | (np.abs(value) >= _HUGE)) & (np.abs(step) >= _LEAP * np.abs(value))
    return found
