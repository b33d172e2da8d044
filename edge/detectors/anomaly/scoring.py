"""Scores samples against the baseline, much as an EWMA control chart does.

A residual of u bands counts u² / (u² + 3): 0 on the baseline, 0.25 at the band's edge, and towards
1 beyond. A signal's score is a moving average of that, and a machine's is its highest signal's.
"""

import numpy as np

from edge.core.arrays import Flags, Floats
from edge.core.segments import Segments
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.sampling import Resampled, is_recent

RAISE_SCORE, CLEAR_SCORE = 0.25, 0.1875
_SMOOTHING = 1 / 15  # of the learning period
_MAX_WEIGHT = 0.1  # of one value, where they are few: no lone one, however wild, raises an alert
_MAX_AGE = _MAX_WEIGHT * _SMOOTHING  # nor does one that is held, which counts for this long
_MAX_SHIFT, _MAX_WIDENING = 1.5, 3.0
_LEVERAGE = 0.05  # a fitted line is least sure far from the usual conditions
_MAX_NOVELTY = 2.0  # in half ranges from the middle of what was seen; nothing is judged beyond
_PAIR_SLACK = 0.05  # variance allowed between two signals, however closely they agreed
_MEAN_DEVIATION = 0.8  # the mean absolute value of a standard normal variable
_NEARLY_ZERO = 0.05  # of the usual value
_RESTART = 1 / 30  # of the learning period: not judged after a stop that was only guessed


def score_samples(
    samples: Resampled, tables: layout.Tables, guess_stops: bool
) -> tuple[Floats, Floats]:
    """Each sample's score, and the COMPARISON columns of each of its signals."""
    segments, key, (machines, conditions, signals) = Segments(samples.key), samples.key, tables
    baseline, slopes = signals[key, :, layout.BASELINE], signals[key, :, layout.SLOPES]
    mean, sigma, fitted_band, partner, correlation = np.moveaxis(baseline, 2, 0).copy()
    offset, extrapolation, leverage, novelty = _compare_conditions(samples, conditions[key])
    expected = mean + np.einsum("isc,ic->is", slopes, offset)

    usable, judged = is_recent(samples.ages) & (sigma > 0), novelty <= _MAX_NOVELTY
    if guess_stops:
        stopped = _looks_stopped(samples.values, mean, sigma, usable)
        usual = np.abs(conditions[key, :, layout.USUAL])
        stopped |= ~judged & (np.abs(samples.conditions) < _NEARLY_ZERO * usual).any(axis=1)
        warm_at = segments.latest(stopped, samples.clock + _RESTART, machines[:, layout.WARM_AT], 0)
        segments.store(warm_at, machines[:, layout.WARM_AT])
        judged &= samples.clock > warm_at
    discount, current = np.clip(novelty, 1, _MAX_NOVELTY) ** 2, usable & (samples.ages < _MAX_AGE)
    trust = current * (judged / discount)[:, None]

    unit = np.where(usable, sigma, np.inf)
    z = (samples.values - expected) / unit
    # Beyond the conditions that were seen, the truth may bend away from the line by as much again.
    band = np.einsum("isc,ic->is", np.abs(slopes), extrapolation) / unit
    band += np.maximum(fitted_band, 1) * (leverage * discount)[:, None]  # a new slot's band is 0
    shift, widening = _adapt(z, band, trust * samples.elapsed[:, None], segments, signals)
    z, band = z - shift, band * widening

    # Two signals may each stay in their band, and yet stop moving together.
    other = (partner + np.arange(0, z.size, z.shape[1])[:, None]).astype(np.int64)
    implied = correlation * z.take(other)
    apart = (z - implied) ** 2 / (1 + _PAIR_SLACK - correlation**2)
    apart *= (current.take(other) & (correlation != 0)) / np.maximum(band, band.take(other)) ** 2
    alone = (z / band) ** 2
    squared = np.maximum(alone, apart)

    weight = trust * np.minimum(samples.elapsed / _SMOOTHING, _MAX_WEIGHT)[:, None]
    bounded = squared / (squared + 1 / RAISE_SCORE - 1)
    scores = _ewma(bounded, weight, segments, signals[..., layout.SIGNAL_SCORE])
    paired = (apart > alone) & (alone < 1)
    expected += sigma * (shift + paired * implied)
    comparison = np.stack([scores, samples.values, expected, np.where(paired, partner, -1)], axis=2)
    segments.store(comparison, signals[..., layout.COMPARISON])

    judged_at = segments.latest(judged, samples.clock, machines[:, layout.JUDGED_AT], 0)
    segments.store(judged_at, machines[:, layout.JUDGED_AT])
    stale = (judged_at == 0) | ~is_recent(samples.clock - judged_at)
    return np.where(stale, np.nan, _highest(scores, usable)), comparison


def _compare_conditions(samples: Resampled, fitted: Floats) -> tuple[Floats, ...]:
    """How far each is from the usual, and outside its learned range; the factor by which that
    widens the band; and how far the strangest is from the middle of its range, in half ranges."""
    offset = samples.conditions - fitted[..., layout.USUAL]
    mahalanobis = np.einsum("ic,icd,id->i", offset, fitted[..., layout.PRECISION], offset)
    from_middle = np.abs(samples.conditions - fitted[..., layout.MIDDLE])
    novelty = from_middle * fitted[..., layout.PER_HALF_RANGE]
    extrapolation = from_middle * (1 - 1 / np.maximum(novelty, 1))
    novelty[(samples.condition_ages >= _MAX_AGE) & (fitted[..., layout.REQUIRED] > 0)] = np.inf
    return offset, extrapolation, np.sqrt(1 + _LEVERAGE * np.abs(mahalanobis)), novelty.max(axis=1)


def _looks_stopped(values: Floats, mean: Floats, sigma: Floats, usable: Flags) -> Flags:
    """Over a third of the signals, and two at least, are near zero though they never used to be."""
    size = np.abs(mean)
    zeros = (usable & (np.abs(values) < _NEARLY_ZERO * size) & (size > sigma)).sum(axis=1)
    return np.asarray((zeros > 1) & (3 * zeros > usable.sum(axis=1)))


def _adapt(
    z: Floats, band: Floats, weight: Floats, segments: Segments, signals: Floats
) -> tuple[Floats, Floats]:
    """One period gives a rough baseline, so readings inside the band go on refining it. They can
    shift and widen the band only so far, and a fault outgrows that."""
    inside = (np.abs(z) < band) * z.clip(-_MAX_SHIFT, _MAX_SHIFT)
    shift = _ewma(inside, weight, segments, signals[..., layout.SHIFT])
    size = np.abs(z - shift)
    excess = (size < band) * (np.minimum(size / _MEAN_DEVIATION, _MAX_WIDENING) - 1)
    return shift, 1 + np.maximum(_ewma(excess, weight, segments, signals[..., layout.WIDENING]), 0)


def _ewma(terms: Floats, weight: Floats, segments: Segments, stored: Floats) -> Floats:
    return segments.accumulate(1 - weight, weight * terms, stored)


def _highest(scores: Floats, usable: Flags) -> Floats:
    highest = np.where(usable, scores, -1).max(axis=1)
    # A signal that went missing while it was out has not come back to normal.
    unknown = (highest < RAISE_SCORE) & (~usable & (scores >= RAISE_SCORE)).any(axis=1)
    return np.where((highest < 0) | unknown, np.nan, highest)
