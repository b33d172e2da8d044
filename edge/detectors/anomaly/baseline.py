"""Learns a machine's baseline: a ridge regression of each signal on the operating conditions.

The learning period is kept only as running sums. At its end they give each signal's mean and
slopes, the standard deviation (sigma) of its residual, the band that it may stray within, and the
neighbouring signal whose residual correlates best with its own.
"""

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.segments import Segments
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.layout import COVERED, NEIGHBOURS, ORIGIN, PARTS, SUMS, Tables
from edge.detectors.anomaly.sampling import Resampled, is_recent

_BAND_SIGMAS = 2.0  # how far a steady signal may stray, and stay there
_DRIFT_WIDENING = 50.0  # of the band of a signal that did nothing but drift
_RIDGE = 0.01
_MIN_COVERAGE = 0.75  # of the period; a signal received for less is not judged
_SIGMA_OF_RESOLUTION = 0.55  # the least sigma, which puts a sensor's next step just inside the band
_SIGMA_OF_CONSTANT = 0.125  # of the value of a signal that never moved
_MIN_CORRELATION = 0.7
_MIN_HALF_RANGE, _MIN_STARTUP_HALF_RANGE = 0.005, 0.05  # of a condition; the first, of its value
_ROUNDING = 1e-13  # of a sum of squares
_OUTLIER_VARIANCE = 25.0  # times that of the median part


def add_samples(samples: Resampled, tables: Tables) -> None:
    """Adds samples from the learning period to the sums."""
    segments, (machines, conditions, signals) = Segments(samples.key), tables
    x = _from_origin(samples.values, samples.ages, segments, signals)
    c = _from_origin(samples.conditions, samples.condition_ages, segments, conditions)

    parts = Segments(samples.key * PARTS + (samples.progress * PARTS).astype(np.int64))
    key, part = np.divmod(parts.keys, PARTS)
    machines[key, layout.COUNTS.start + part] += parts.ends - parts.starts + 1
    signals[key, :, SUMS.start + part] += _totals(x, parts)
    signals[key, :, layout.SQUARES.start + part] += _totals(x * x, parts)
    conditions[key, :, SUMS.start + part] += _totals(c, parts)

    step = np.abs(x - segments.previous(x, signals[..., layout.PREVIOUS]))
    segments.store(x, signals[..., layout.PREVIOUS])
    # DISTANCE, WITH_NEIGHBOURS and WITH_CONDITIONS lie side by side, and are added at once.
    terms = np.zeros((signals.shape[2] - layout.DISTANCE, x.shape[1], len(x)))
    terms[0], by_slot, key = step.T, np.ascontiguousarray(x.T), segments.keys
    for away in range(1, min(NEIGHBOURS + 1, len(by_slot))):
        np.multiply(by_slot[:-away], by_slot[away:], out=terms[away, :-away])
    np.multiply(c.T[:, None], by_slot, out=terms[1 + NEIGHBOURS :])
    signals[key, :, layout.DISTANCE :] += _totals(terms.T, segments)

    conditions[key, :, layout.GRAM] += _totals(c[:, :, None] * c[:, None], segments)
    for stored, seen, extreme in (
        (conditions[..., layout.LOW], c, np.minimum),
        (conditions[..., layout.HIGH], c, np.maximum),
        (signals[..., layout.PER_RESOLUTION], (step > 0) / np.maximum(step, 1e-50), np.maximum),
    ):
        stored[key] = extreme(stored[key], _totals(seen, segments, extreme))


def _from_origin(values: Floats, ages: Floats, segments: Segments, state: Floats) -> Floats:
    """Each value less its series' first, or zero before that. Also counts the samples COVERED."""
    begun = ages < np.inf
    rows, series = np.nonzero(begun & ~segments.previous(begun, state[..., COVERED] > 0))
    state[segments.key[rows], series, ORIGIN] = values[rows, series]
    state[segments.keys, :, COVERED] += _totals(is_recent(ages).astype(float), segments)
    return (values - state[segments.key, :, ORIGIN]) * begun


def _totals(terms: Floats, segments: Segments, combine: np.ufunc = np.add) -> Floats:
    return terms if len(segments.starts) == len(terms) else combine.reduceat(terms, segments.starts)


def fit_baseline(tables: Tables, keys: Ints, monitored: Flags) -> None:
    """Replaces these machines' sums with their baseline. `monitored` is machine by slot."""
    signals, conditions = tables.signals[keys], tables.conditions[keys]
    counts = tables.machines[keys, None, layout.COUNTS]
    total = counts.sum(axis=2, keepdims=True)
    weights, counts, n = counts / total, np.maximum(counts, 1), total[..., 0]

    usual, usual_offsets = _pooled(conditions[..., SUMS] / counts, weights)
    gram = conditions[..., layout.GRAM] / total - usual[:, :, None] * usual[:, None]
    precision = _ridge_inverse(gram)

    means, squares = signals[..., SUMS] / counts, signals[..., layout.SQUARES] / counts
    mean, offsets = _pooled(means, weights)
    covariance = signals[..., layout.WITH_CONDITIONS] / total - mean[..., None] * usual[:, None]
    slopes = covariance @ precision
    # Two residuals' covariance is their signals', less the product of one's slopes and this.
    explained = 2 * covariance - slopes @ gram
    variance = (weights * squares).sum(axis=2) - mean**2 - (slopes * explained).sum(axis=2)
    # The part of that variance which lies between the period's parts.
    drift = (weights * (offsets - slopes @ usual_offsets) ** 2).sum(axis=2)

    _, robust_variance, _ = robust = _without_outliers(means, squares, weights)
    spoilt = variance > 4 * robust_variance
    level, variance, drift = np.where(spoilt, robust, (mean, variance, drift))
    slopes[spoilt] = 0

    coverage = signals[..., COVERED] / n
    freedom = 1 - (1 + (precision.diagonal(0, 1, 2) > 0).sum(axis=1, keepdims=True)) / n
    unbiased = (variance + _ROUNDING * level**2) / np.maximum(coverage * freedom, 0.1)
    sigma = _sigma(unbiased, signals) * (monitored & (coverage >= _MIN_COVERAGE))
    products = signals[..., layout.WITH_NEIGHBOURS] / total
    partner, correlation = _partners(products, mean, slopes, explained, sigma * ~spoilt)
    band = _BAND_SIGMAS * (1 + _DRIFT_WIDENING * np.clip(_ratio(drift, sigma**2), 0, 1) ** 5)

    baseline = np.stack([signals[..., ORIGIN] + level, sigma, band, partner, correlation], axis=2)
    signals[..., ORIGIN:] = 0
    signals[..., layout.BASELINE], signals[..., layout.SLOPES] = baseline, slopes
    _fit_conditions(conditions, usual, precision, n)
    tables.signals[keys], tables.conditions[keys] = signals, conditions
    tables.machines[keys, layout.PHASE] = layout.FITTED_LIVE


def _pooled(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of all parts, and how far each lies from it."""
    mean = (weights * means).sum(axis=2)
    return mean, means - mean[..., None]


def _ratio(numerator: Floats | float, denominator: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return numerator / np.where(denominator > 1e-100, denominator, np.inf)


def _ridge_inverse(gram: Floats) -> Floats:
    """Conditions often move together, hence the ridge. One that never moved explains nothing."""
    scale = _ratio(1, np.sqrt(np.maximum(gram.diagonal(0, 1, 2), 0)))
    scales = scale[:, :, None] * scale[:, None]
    inverse: Floats = np.linalg.inv(gram * scales + _RIDGE * np.eye(gram.shape[1])) * scales
    return inverse


def _without_outliers(means: Floats, squares: Floats, weights: Floats) -> tuple[Floats, ...]:
    """Mean, variance and drift, less the parts whose few wild values would blow up the band."""
    within = squares - means**2
    typical = np.median(within, axis=2, keepdims=True)
    brief = 4 * (means - np.median(means, axis=2, keepdims=True)) ** 2 < within
    weights = weights * ~(brief & (typical > 0) & (within > _OUTLIER_VARIANCE * typical))
    weights /= weights.sum(axis=2, keepdims=True)
    mean, offsets = _pooled(means, weights)
    drift = (weights * offsets**2).sum(axis=2)
    return mean, (weights * within).sum(axis=2) + drift, drift


def _sigma(variance: Floats, signals: Floats) -> Floats:
    distance = signals[..., layout.DISTANCE]
    resolution = _ratio(1, signals[..., layout.PER_RESOLUTION])
    sigma = np.maximum(np.sqrt(np.maximum(variance, 0)), _SIGMA_OF_RESOLUTION * resolution)
    # What only ever went one way is a counter, and has no baseline.
    sigma *= distance > np.abs(signals[..., layout.PREVIOUS]) * (1 + 1e-9)
    sigma = np.where(distance > 0, sigma, _SIGMA_OF_CONSTANT * np.abs(signals[..., ORIGIN]))
    return sigma * (sigma > 1e-40)


def _partners(
    products: Floats, mean: Floats, slopes: Floats, explained: Floats, sigma: Floats
) -> tuple[Floats, Floats]:
    """The slot whose residual each correlates with best, and how well; 0 if all are weak."""
    slots = np.arange(mean.shape[1])
    partner, best = np.zeros_like(mean), np.zeros_like(mean)
    for away in range(1, min(NEIGHBOURS + 1, len(slots))):
        one, other = slice(None, -away), slice(away, None)
        covariance = products[:, one, away - 1] - mean[:, one] * mean[:, other]
        covariance -= (slopes[:, one] * explained[:, other]).sum(axis=2)
        correlation = _ratio(covariance, sigma[:, one] * sigma[:, other]).clip(-1, 1)
        for ours, theirs in ((one, other), (other, one)):
            closer = np.abs(correlation) > np.maximum(np.abs(best[:, ours]), _MIN_CORRELATION)
            np.copyto(best[:, ours], correlation, where=closer)
            np.copyto(partner[:, ours], slots[theirs], where=closer)
    return partner, best


def _fit_conditions(conditions: Floats, usual: Floats, precision: Floats, n: Floats) -> None:
    origin, low, high = (conditions[..., column] for column in (ORIGIN, layout.LOW, layout.HIGH))
    middle = origin + (low + high) / 2
    half_range = np.maximum((high - low) / 2, _MIN_HALF_RANGE * np.abs(middle) + 1e-30)
    half_range[:, -1] = np.maximum(half_range[:, -1], _MIN_STARTUP_HALF_RANGE)  # the last condition
    # A context signal that the machine did not send is none of its conditions.
    conditions[..., layout.PER_HALF_RANGE] = (conditions[..., COVERED] > 0) / half_range
    conditions[..., layout.REQUIRED] = conditions[..., COVERED] >= _MIN_COVERAGE * n
    conditions[..., layout.USUAL], conditions[..., layout.MIDDLE] = origin + usual, middle
    conditions[..., layout.PRECISION] = precision
