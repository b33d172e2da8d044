"""How long a value stands when its signal is not in the next row, judged by how it was logged."""

import math

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Clock, Duration

_EVERY_ROW = 0.9
_STEPS_HELD = 3


def given_max_age(text: str | float | None, clock: Clock) -> float | None:
    return None if text is None else Duration.parse(text).on_clock(clock.wall, "--max-age", text)


def max_age(time: Floats, value: Floats, stamps: int) -> float:
    """For one signal of one machine, in time order. The machine has this many `stamps` in all."""
    few_levels = 2 * len(np.unique(value[:5000])) < len(value[:5000])
    if few_levels and not (value[1:] == value[:-1]).any():
        return math.inf  # it would have repeated by chance, were it not logged only on change
    if len(time) >= _EVERY_ROW * stamps:
        return 0  # logged with every reading, so an absent value is a missing one
    steps = np.diff(time)
    steps = steps[steps > 0]
    usual = float(np.median(steps)) if len(steps) > 1 else math.inf
    regular = (np.abs(steps / usual - 1) < 0.25).sum() >= 0.8 * len(steps)
    return _STEPS_HELD * usual if regular else math.inf


def is_sparse(filled: Flags, machine: Ints) -> bool:
    """Whether a wide table's column is empty as a rule, and not by accident or for one outage."""
    rows = np.bincount(machine)[np.unique(machine[filled])].sum()
    count, followed = filled.sum(), (filled[1:] & filled[:-1]).sum()
    on_and_off = (filled[:-1] & ~filled[1:] & (np.diff(machine) == 0)).sum()
    return bool(rows - count > 2 and count <= 0.55 * rows and on_and_off >= followed)
