"""From a learning period's sums to a normal: what each signal should read in given conditions,
how far it may stray, and which other signal it moves with."""

from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.detectors.anomaly import state_layout as at

_BAND = 2.0  # standard deviations that a steady signal may stray by, and stay there
_DRIFT = 50.0  # widens the band of a signal that did nothing but drift, by this many times
_RIDGE = 0.01
_LEAST_COVERED = 0.75  # of the period; a signal heard for less is not judged
_OF_RESOLUTION = 0.55  # the least scatter, which puts a sensor's next step just inside the band
_OF_CONSTANT = 0.125  # the scatter of a signal that never moved, as a share of its value
_LEAST_CORRELATION = 0.7
_LEAST_REACH, _LEAST_WARMTH = 0.005, 0.05  # half a condition's range: of its value; of a start
_ROUNDING = 1e-13  # of a sum of squares
_WILD = 25.0  # times the usual variance


class _Level(NamedTuple):
    """Life by slot."""

    mean: Floats
    variance: Floats
    drift: Floats  # the part of that variance which lies between the period's parts


def fit(tables: at.Tables, lives: Ints, watched: Flags) -> None:
    """Puts these lives' normal in the place of their sums. `watched` is life by slot."""
    signals, conditions = tables.signals[lives], tables.conditions[lives]
    counts = tables.lives[lives, None, at.COUNTS]
    total = counts.sum(axis=2, keepdims=True)
    weights, counts = counts / total, np.maximum(counts, 1)

    usual, usual_offsets = _about_mean(conditions[..., at.SUMS] / counts, weights)
    gram = conditions[..., at.GRAM] / total - usual[:, :, None] * usual[:, None]
    precision = _inverse(gram)

    means, squares = signals[..., at.SUMS] / counts, signals[..., at.SQUARES] / counts
    mean, offsets = _about_mean(means, weights)
    shared = signals[..., at.WITH_CONDITIONS] / total - mean[..., None] * usual[:, None]
    slopes = shared @ precision
    # Two signals' residuals share all that they do, less the product of one's slopes and this.
    explained = 2 * shared - slopes @ gram
    variance = (weights * squares).sum(axis=2) - mean**2 - (slopes * explained).sum(axis=2)
    drift = (weights * (offsets - slopes @ usual_offsets) ** 2).sum(axis=2)

    calm = _without_glitches(means, squares, weights)
    spoilt = variance > 4 * calm.variance
    level = _Level(*np.where(spoilt, calm, (mean, variance, drift)))
    slopes[spoilt] = 0

    covered = signals[..., at.COVERED] / total[..., 0]
    free = 1 - (1 + (precision.diagonal(0, 1, 2) > 0).sum(axis=1, keepdims=True)) / total[..., 0]
    rounding = _ROUNDING * level.mean**2
    scatter = _scatter((level.variance + rounding) / np.maximum(covered * free, 0.1), signals)
    scatter *= watched & (covered >= _LEAST_COVERED)

    products = signals[..., at.WITH_NEIGHBOURS] / total
    partner, correlation = _partners(products, mean, slopes, explained, scatter * ~spoilt)
    width = _BAND * (1 + _DRIFT * np.clip(_ratio(level.drift, scatter**2), 0, 1) ** 5)

    normal = signals[..., at.ORIGIN] + level.mean, scatter, width, partner, correlation
    signals[..., at.ORIGIN :] = 0
    signals[..., at.FITTED], signals[..., at.SLOPES] = np.stack(normal, axis=2), slopes
    _fit_conditions(conditions, usual, precision, total[..., 0])
    tables.signals[lives], tables.conditions[lives] = signals, conditions
    tables.lives[lives, at.LEARNED] = 1


def _about_mean(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of all parts, and how far each lies from it."""
    mean = (weights * means).sum(axis=2)
    return mean, means - mean[..., None]


def _ratio(above: Floats | float, below: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 1e-100, below, np.inf)


def _inverse(gram: Floats) -> Floats:
    """With a ridge, as conditions often move together. One that never moved explains nothing."""
    scale = _ratio(1, np.sqrt(np.maximum(gram.diagonal(0, 1, 2), 0)))
    scales = scale[:, :, None] * scale[:, None]
    inverse: Floats = np.linalg.inv(gram * scales + _RIDGE * np.eye(gram.shape[1])) * scales
    return inverse


def _without_glitches(means: Floats, squares: Floats, weights: Floats) -> _Level:
    """Leaves out the parts that hold a few wild values, which would make the band boundless."""
    within = squares - means**2
    typical = np.median(within, axis=2, keepdims=True)
    brief = 4 * (means - np.median(means, axis=2, keepdims=True)) ** 2 < within
    weights = weights * ~(brief & (typical > 0) & (within > _WILD * typical))
    weights /= weights.sum(axis=2, keepdims=True)
    mean, offsets = _about_mean(means, weights)
    drift = (weights * offsets**2).sum(axis=2)
    return _Level(mean, (weights * within).sum(axis=2) + drift, drift)


def _scatter(variance: Floats, signals: Floats) -> Floats:
    travel, resolution = signals[..., at.TRAVEL], _ratio(1, signals[..., at.FINENESS])
    scatter = np.maximum(np.sqrt(np.maximum(variance, 0)), _OF_RESOLUTION * resolution)
    # What only ever went one way is a counter, and has no normal.
    scatter *= travel > np.abs(signals[..., at.PREVIOUS]) * (1 + 1e-9)
    scatter = np.where(travel > 0, scatter, _OF_CONSTANT * np.abs(signals[..., at.ORIGIN]))
    return scatter * (scatter > 1e-40)


def _partners(
    products: Floats, mean: Floats, slopes: Floats, explained: Floats, scatter: Floats
) -> tuple[Floats, Floats]:
    """The slot that each moves with most closely, conditions aside; a correlation of 0 if none."""
    slots = np.arange(mean.shape[1])
    partner, best = np.zeros_like(mean), np.zeros_like(mean)
    for away in range(1, min(at.NEIGHBOURS + 1, len(slots))):
        one, other = slice(None, -away), slice(away, None)
        shared = products[:, one, away - 1] - mean[:, one] * mean[:, other]
        shared -= (slopes[:, one] * explained[:, other]).sum(axis=2)
        correlation = _ratio(shared, scatter[:, one] * scatter[:, other]).clip(-1, 1)
        for ours, theirs in ((one, other), (other, one)):
            closer = np.abs(correlation) > np.maximum(np.abs(best[:, ours]), _LEAST_CORRELATION)
            np.copyto(best[:, ours], correlation, where=closer)
            np.copyto(partner[:, ours], slots[theirs], where=closer)
    return partner, best


def _fit_conditions(conditions: Floats, usual: Floats, precision: Floats, total: Floats) -> None:
    origin, low, high = (conditions[..., field] for field in (at.ORIGIN, at.LOW, at.HIGH))
    middle = origin + (low + high) / 2
    reach = np.maximum((high - low) / 2, _LEAST_REACH * np.abs(middle) + 1e-30)
    reach[:, -1] = np.maximum(reach[:, -1], _LEAST_WARMTH)
    # A context signal that the machine did not send is none of its conditions.
    conditions[..., at.PER_REACH] = (conditions[..., at.COVERED] > 0) / reach
    conditions[..., at.NEEDED] = conditions[..., at.COVERED] >= _LEAST_COVERED * total
    conditions[..., at.USUAL], conditions[..., at.MIDDLE] = origin + usual, middle
    conditions[..., at.PRECISION] = precision
