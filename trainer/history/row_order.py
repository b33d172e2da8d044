"""Puts rows in the order that their machines produced them."""

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from edge.core.event_time import TimeBase
from trainer.history.history import usual_step


def time_order(names: list[str], machine: Ints, time: Floats, wall: bool) -> tuple[Ints, Ints]:
    """The order of the rows, and each one's clock epoch in that order. Equal stamps keep theirs."""
    clock_epochs = np.zeros(len(time), np.int64)
    order = np.lexsort((time, machine))
    if wall:
        return order, clock_epochs
    # Only the order in the file can show that a counter restarted.
    time_base = TimeBase(False, np.inf, usual_step(machine[order], time[order]))
    as_written = np.argsort(machine, kind="stable")
    grouped = machine[as_written]
    falling = np.unique(grouped[1:][(np.diff(time[as_written]) < 0) & (np.diff(grouped) == 0)])
    for start, stop in np.searchsorted(grouped, np.add.outer(falling, [0, 1])):
        rows = as_written[start:stop]
        rows = rows[::-1] if (np.diff(time[rows]) < 0).sum() > 0.8 * len(rows) else rows
        stamps = time[rows]
        falls = time_base.falls(stamps[:-1], stamps[1:], 0)
        if not falls.any() or _is_one_run(stamps):
            continue
        if falls.mean() < 0.2 or (stamps[1:][np.diff(stamps) < 0] == stamps[0]).all():
            rises = np.append((stamps[1:-1] < stamps[2:]) & (stamps[2:] < stamps[:-2]), False)
            clock_epochs[rows[1:]] = np.cumsum(falls & rises)
        elif len(np.unique(stamps)) < 0.9 * len(stamps):
            raise UserError(
                f"the rows of machine {names[machine[rows[0]]]!r} are out of order and its counter "
                "repeats, so its lives cannot be told apart; sort the file as it was recorded"
            )
    if not clock_epochs.any():
        return order, clock_epochs
    order = np.lexsort((time, clock_epochs, machine))
    return order, clock_epochs[order]


def _is_one_run(stamps: Floats) -> bool:
    """Whether the rows are merely out of order: no stamp comes twice, and sorted, the pieces
    fit. Separate lives lie far apart, or fall unevenly between each other's stamps."""
    order = np.argsort(stamps)
    steps, seams = np.diff(stamps[order]), np.diff(order) != 1
    usual = np.median(steps)
    apart = steps[seams].min() > 5 * usual
    interleaved = seams.sum() > 4 * (np.diff(stamps) < 0).sum()
    even = np.isclose(steps, usual, 0.05, 0).mean() > 0.8
    return bool(steps.all() and not apart and (even or not interleaved))
