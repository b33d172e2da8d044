"""Each machine's load by shift and batch, and its heat. Time is seconds since Monday 00:00."""

import numpy as np

from edge.core.arrays import Floats
from simulator.rng import CounterRng

HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
BATCH_S = 2 * HOUR_S  # the load is set anew for each batch

_FIRST_SHIFT_S = 6 * HOUR_S
_BATCHES_A_SHIFT = 4
# Day, evening and night shifts, Monday to Sunday.
_SHIFT_LOAD = np.array([1.0, 0.92, 0.72] * 5 + [0.8, 0.75, 0.65] * 2)
_SHIFT_IDLE_CHANCE = np.array([0.01, 0.02, 0.08] * 5 + [0.1, 0.1, 0.3] * 2)
_CHANGEOVER_CHANCE = 0.02
# Older batches change even the slowest machine's temperature by only hundredths of a degree.
_LAG_BATCHES = 3


def demand(rng: CounterRng, time_s: Floats) -> Floats:
    """Load as a share of the rating; 0 during a planned stop."""
    return _batch_load(rng, np.floor(_batches(rng, time_s)))


def heating(rng: CounterRng, time_s: Floats, lag_s: Floats) -> Floats:
    """Temperature rise as a share of that at full load: the losses, through a first-order lag."""
    position = _batches(rng, time_s)
    batch = np.floor(position)
    heat = _losses(_batch_load(rng, batch - _LAG_BATCHES))
    for back in reversed(range(_LAG_BATCHES)):
        target = _losses(_batch_load(rng, batch - back))
        spent_s = BATCH_S if back else (position - batch) * BATCH_S
        heat = target + (heat - target) * np.exp(-spent_s / lag_s)
    return heat


def next_running(rng: CounterRng, time_s: Floats) -> Floats:
    """Postpones each time by whole batches until its machine is running."""
    while (stopped := demand(rng, time_s) == 0).any():
        time_s = time_s + BATCH_S * stopped
    return time_s


def _batches(rng: CounterRng, time_s: Floats) -> Floats:
    # A crew takes a while to get round to every machine.
    return (time_s - _FIRST_SHIFT_S - rng.between(0, 1200, "crew delay")) / BATCH_S


def _batch_load(rng: CounterRng, batch: Floats) -> Floats:
    shift = batch.astype(np.int64) // _BATCHES_A_SHIFT
    of_week = shift % len(_SHIFT_LOAD)
    staffed = rng.uniform("idle shift", shift) >= _SHIFT_IDLE_CHANCE[of_week]
    order = rng.uniform("order", batch)  # the smallest orders are changeovers
    load = rng.between(0.75, 0.92, "duty") * _SHIFT_LOAD[of_week] * (0.9 + 0.2 * order)
    return np.where(staffed & (order >= _CHANGEOVER_CHANCE), load, 0.0)


def _losses(load: Floats) -> Floats:
    # Iron and friction losses are there whenever it turns; copper losses go with the square.
    losses: Floats = 0.35 * (load > 0) + 0.65 * load**2
    return losses
