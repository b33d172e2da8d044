"""Fits each signal's own scale, and finds how a stopped machine shows."""

import numpy as np

from edge.core.arrays import Floats
from edge.model.normalisation import Scaler, Scales
from trainer.fit.subsample import Survey

_ABSURD = 1e6  # times the largest ordinary reading
_KNEE = 0.05  # of the median
_GLITCH = 3.0  # widths of the ordinary range, beyond it


def fit_scales(sample: Survey) -> tuple[Scales, Survey]:
    """Also returns the sample's running readings, with glitches left out."""
    low, high = ordinary_range(sample)
    max_magnitude = np.minimum(np.maximum(-low, high).clip(1, 1e90) * _ABSURD, 1e96).tolist()
    zeros, ones = [0.0] * len(max_magnitude), [1.0] * len(max_magnitude)
    idle = _idle_levels(sample)
    sample = sample.take(
        ~Scaler(Scales(max_magnitude, idle, zeros, zeros, ones)).stopped(sample.values)
    )
    values, margin = sample.values, _GLITCH * (high - low)
    values[
        (values < low - margin) | (values > high + margin) | (np.abs(values) > max_magnitude)
    ] = np.nan

    least, median = quantiles(values, 0.001, 0.5)
    knee = np.where(least > 1e-30, _KNEE * median, 0.0).tolist()
    plain = Scaler(Scales(max_magnitude, idle, knee, zeros, ones)).standardise(values)
    mean, spread = moments(plain[:, sample.healthy])
    spread = np.where(spread > 1e-9, spread, np.maximum(moments(plain)[1], 1e-6))
    return Scales(max_magnitude, idle, knee, mean.tolist(), spread.tolist()), sample


def ordinary_range(sample: Survey) -> tuple[Floats, Floats]:
    """Low and high, bar the odd glitch. What machines read before a fault is ordinary too."""
    low, high = quantiles(sample.values, 0.001, 0.999)
    low_near, high_near = quantiles(sample.values[sample.near], 0.01, 0.99, absent=np.nan)
    return np.fmin(low, low_near).clip(-1e90, 1e90), np.fmax(high, high_near).clip(-1e90, 1e90)


def quantiles(values: Floats, *shares: float, absent: float = 0.0) -> Floats:
    """Of each column's numbers, leaning towards the middle. A row per share."""
    found = np.full((len(shares), values.shape[1]), absent)
    for signal, column in enumerate(values.T):
        if len(known := np.sort(column[~np.isnan(column)])):
            places = np.array(shares) * (len(known) - 1)
            inward = np.where(np.array(shares) < 0.5, np.ceil(places), np.floor(places))
            found[:, signal] = known[inward.astype(int)]
    return found


def moments(signals: Floats) -> tuple[Floats, Floats]:
    """Each row's mean and standard deviation; zeros if it has no numbers."""
    count = np.maximum((~np.isnan(signals)).sum(axis=1), 1)
    mean = np.nansum(signals, axis=1) / count
    return mean, np.sqrt(np.nansum((signals - mean[:, None]) ** 2, axis=1) / count)


def _idle_levels(sample: Survey) -> list[float]:
    """A stop takes a good part of the signals to zero together, in health too.

    An operating point that happens to be zero takes few, and a symptom comes only before faults.
    """
    size = np.abs(sample.values)
    (running,) = quantiles(size, 0.75)
    off, between = size < 0.02 * running, (size >= 0.02 * running) & (size < 0.2 * running)
    share = off.mean(axis=0)
    apart = (share > 0.005) & (share < 0.7) & (between.mean(axis=0) < 0.1 * share)
    idle = np.zeros(len(running))
    for signal in np.flatnonzero(apart):
        stopped = off[:, signal]
        agreeing = apart & ((off != stopped[:, None]).mean(axis=0) < 0.2 * share[signal])
        enough = agreeing.sum() >= max(2, len(running) / 5, np.count_nonzero(idle) + 1)
        in_health = stopped[sample.healthy].mean() > 0.25 * stopped.mean()
        measured = len(np.unique(size[:, signal])) > 20  # and not a flag
        if enough and in_health and measured:
            idle = 0.1 * running * agreeing
    levels: list[float] = idle.tolist()
    return levels
