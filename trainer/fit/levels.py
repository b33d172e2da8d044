"""The thresholds worth trying on a calibrated risk, and the choice among them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from edge.core.arrays import Floats

_HIGHEST = 0.995
_STEP = 1 / 3  # in log odds
_SMOOTHING = (0.25, 0.5, 0.25)  # the best of many noisy costs is partly luck; its neighbours' less


def levels_for(base_rate: float) -> Floats:
    """From the highest down."""
    lowest = logit(np.clip(base_rate, 1e-6, 0.02)) // _STEP
    return np.asarray(expit(np.arange(logit(_HIGHEST) // _STEP, lowest - 1, -1) * _STEP))


def cheapest(levels: Floats, losses: Sequence[float], smoothed: bool = True) -> tuple[int, float]:
    """The place and loss of the best level tried; of equals, the one nearest to even odds."""
    expected = np.array(losses, float)
    if smoothed:
        expected = np.convolve(np.pad(expected, 1, "edge"), _SMOOTHING, "valid")
    best = int(np.argmin(expected + 1e-6 * np.abs(levels[: len(expected)] - 0.5)))
    return best, float(expected[best])
