"""Learns a machine's baseline: a ridge regression of each signal on the operating conditions.

The learning period is kept only as running sums. At its end they give each signal's mean and
slopes, the standard deviation (sigma) of its residual, the band that it may stray within, and the
neighbouring signal whose residual correlates best with its own.
"""

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.segments import Segments
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.layout import COVERED, NEIGHBOURS, ORIGIN, PARTS, SUMS, Normal, Tables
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
_MAX_SIGMA_GROWTH = 2.0  # from one range of conditions to the next


def add_samples(samples: Resampled, tables: Tables) -> None:
    """Adds samples from the learning period to the sums."""
    segments, (machines, conditions, signals, _) = Segments(samples.key), tables
    x = _from_origin(samples.values, samples.ages, segments, signals)
    c = _from_origin(samples.conditions, samples.condition_ages, segments, conditions)

    progress = samples.progress - machines[samples.key, layout.BEGAN]
    parts = Segments(samples.key * PARTS + (progress * PARTS).astype(np.int64).clip(0, PARTS - 1))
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


def fit_baseline(tables: Tables, keys: Ints) -> Normal:
    """The baseline that these machines' sums give."""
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
    sigma = _sigma(unbiased, signals) * (coverage >= _MIN_COVERAGE)
    products = signals[..., layout.WITH_NEIGHBOURS] / total
    partner, correlation = _partners(products, mean, slopes, explained, sigma * ~spoilt)
    band = _BAND_SIGMAS * (1 + _DRIFT_WIDENING * np.clip(_ratio(drift, sigma**2), 0, 1) ** 5)

    # What was seldom received, or always zero, may yet be learned. A counter never is.
    band *= (coverage >= _MIN_COVERAGE) & ((sigma > 0) | (signals[..., layout.DISTANCE] > 0))

    baseline = np.stack([signals[..., ORIGIN] + level, sigma, band, partner, correlation], axis=2)
    normal = Normal.blank(*slopes.shape)
    normal.signals[..., layout.BASELINE], normal.signals[..., layout.SLOPES] = baseline, slopes
    _fit_conditions(conditions, usual, precision, n, normal.conditions)
    return normal


def merge_baselines(old: Normal, new: Normal) -> Normal:
    """One regression over the samples of both, which count equally. A signal that only one of them
    judges keeps that one's fit."""
    old, new = (Normal(*map(np.copy, normal)) for normal in (old, new))
    for one, other in ((old, new), (new, old)):
        unsent = one.conditions[..., layout.PER_HALF_RANGE] == 0
        for column in (layout.USUAL, layout.MIDDLE, layout.PER_HALF_RANGE):
            np.copyto(one.conditions[..., column], other.conditions[..., column], where=unsent)
    merged = Normal(old.conditions.copy(), old.signals.copy())
    apart = new.conditions[..., layout.USUAL] - old.conditions[..., layout.USUAL]
    grams = [_covariance(normal.conditions) for normal in (old, new)]
    precision = _ridge_inverse(sum(grams) / 2 + apart[:, :, None] * apart[:, None] / 4)
    merged.conditions[..., layout.USUAL] += apart / 2
    merged.conditions[..., layout.PRECISION] = precision
    merged.conditions[..., layout.REQUIRED] = new.conditions[..., layout.REQUIRED]
    _join_ranges(merged.conditions, new.conditions)

    (mean, sigma), (new_mean, new_sigma) = (
        (normal.signals[..., layout.MEAN], normal.signals[..., layout.SIGMA])
        for normal in (old, new)
    )
    own = [normal.signals[..., layout.SLOPES] for normal in (old, new)]
    between = (new_mean - mean)[..., None] * apart[:, None] / 4
    slopes = ((own[0] @ grams[0] + own[1] @ grams[1]) / 2 + between) @ precision
    # Noise may grow with the level. Any more is the start of a fault, and must not widen the band.
    most = _MAX_SIGMA_GROWTH * sigma * np.clip(_ratio(np.abs(new_mean), np.abs(mean)), 1, 2)
    variance = (sigma**2 + np.minimum(new_sigma, most) ** 2) / 2
    variance += (new_mean - mean - (slopes * apart[:, None]).sum(axis=2)) ** 2 / 4
    for fitted, gram in zip(own, grams, strict=True):
        variance += np.abs(((fitted - slopes) @ gram * (fitted - slopes)).sum(axis=2)) / 2

    both, signals = (sigma > 0) & (new_sigma > 0), merged.signals
    signals[..., layout.MEAN] += (own[0] * apart[:, None]).sum(axis=2) / 2
    signals[both, layout.MEAN] = (mean + new_mean)[both] / 2
    signals[both, layout.SIGMA], signals[both, layout.SLOPES] = variance[both] ** 0.5, slopes[both]
    # What the two fits disagree on is not shared with a partner.
    kept = np.minimum(_ratio(np.maximum(sigma, new_sigma), signals[..., layout.SIGMA]), 1)
    signals[..., layout.CORRELATION] *= kept
    signals[both, layout.SHIFT] = 0
    add_signals(merged, new)
    return merged


def add_signals(normal: Normal, new: Normal) -> None:
    """Gives `normal` the signals that only `new` has learned."""
    apart = normal.conditions[..., layout.USUAL] - new.conditions[..., layout.USUAL]
    sent = normal.conditions[..., layout.PER_HALF_RANGE] > 0
    signals, lacking = new.signals.copy(), normal.signals[..., layout.BAND] == 0
    signals[..., layout.SLOPES] *= sent[:, None]
    signals[..., layout.MEAN] += (signals[..., layout.SLOPES] * apart[:, None]).sum(axis=2)
    signals[..., layout.CORRELATION] = 0  # its partner's residual is that of another fit
    normal.signals[lacking] = signals[lacking]


def with_conditions(normal: Normal, places: list[int | None]) -> Normal:
    """The same baselines for other conditions, each given by its place among the present ones. What
    a dropped one explained becomes noise."""
    ours = np.array([new for new, old in enumerate(places) if old is not None])
    theirs = np.array([old for old in places if old is not None])
    gram, slopes = _covariance(normal.conditions), normal.signals[..., layout.SLOPES]
    changed, dropped = Normal.blank(len(slopes), slopes.shape[1], len(places)), slopes.copy()
    dropped[..., theirs] = 0
    scalars = slice(layout.PRECISION.start)
    changed.conditions[:, ours, scalars] = normal.conditions[:, theirs, scalars]
    precision = _ridge_inverse(gram[:, theirs[:, None], theirs])
    changed.conditions[:, ours[:, None], layout.PRECISION.start + ours] = precision
    changed.signals[..., : layout.SLOPES.start] = normal.signals[..., : layout.SLOPES.start]
    changed.signals[..., layout.SLOPES.start + ours] = slopes[..., theirs]
    sigma, unexplained = changed.signals[..., layout.SIGMA], (dropped @ gram * dropped).sum(axis=2)
    sigma[:] = np.sqrt(sigma**2 + np.abs(unexplained)) * (sigma > 0)
    return changed


def _covariance(conditions: Floats) -> Floats:
    """Undoes `_ridge_inverse`."""
    precision = conditions[..., layout.PRECISION]
    scale, eye = _ratio(1, np.sqrt(np.abs(precision.diagonal(0, 1, 2)))), np.eye(precision.shape[1])
    scales = scale[:, :, None] * scale[:, None]
    ridged: Floats = np.linalg.pinv(precision * scales, hermitian=True) * scales
    return ridged / (1 + _RIDGE * eye)


def _join_ranges(conditions: Floats, other: Floats) -> None:
    middles = np.stack([each[..., layout.MIDDLE] for each in (conditions, other)])
    halves = np.stack([_ratio(1, each[..., layout.PER_HALF_RANGE]) for each in (conditions, other)])
    low, high = (middles - halves).min(axis=0), (middles + halves).max(axis=0)
    conditions[..., layout.MIDDLE] = (low + high) / 2
    conditions[..., layout.PER_HALF_RANGE] = _ratio(2, high - low)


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
            to_beat: Floats = np.abs(best[:, ours]).clip(min=_MIN_CORRELATION)
            closer = np.abs(correlation) > to_beat
            np.copyto(best[:, ours], correlation, where=closer)
            np.copyto(partner[:, ours], slots[theirs], where=closer)
    return partner, best


def _fit_conditions(
    sums: Floats, usual: Floats, precision: Floats, n: Floats, conditions: Floats
) -> None:
    origin, low, high = (sums[..., column] for column in (ORIGIN, layout.LOW, layout.HIGH))
    middle = origin + (low + high) / 2
    half_range = np.maximum((high - low) / 2, _MIN_HALF_RANGE * np.abs(middle) + 1e-30)
    half_range[:, -1] = np.maximum(half_range[:, -1], _MIN_STARTUP_HALF_RANGE)  # the last condition
    # A context signal that the machine did not send is none of its conditions.
    conditions[..., layout.PER_HALF_RANGE] = (sums[..., COVERED] > 0) / half_range
    conditions[..., layout.REQUIRED] = sums[..., COVERED] >= _MIN_COVERAGE * n
    conditions[..., layout.USUAL], conditions[..., layout.MIDDLE] = origin + usual, middle
    conditions[..., layout.PRECISION] = precision
