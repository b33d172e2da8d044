"""Fits each signal's scale, how a stop shows, and what a healthy machine reads in each context."""

import numpy as np
from msgspec.structs import replace

from edge.core.arrays import Floats
from edge.model.normalisation import Conditions, Corrector, Scaler, Scales
from trainer.fit.subsample import Subsample

_MAX_MAGNITUDE = 1e6  # times the largest ordinary reading
_KNEE = 0.05  # of the median
_GLITCH = 3.0  # widths of the ordinary range, beyond it
_MOST_REGIMES = 12
_LEAST_IN_REGIME = 30
_UNEXPLAINED = 1e-3  # of the context's variance, for it to count as a few distinct points
_RIDGE = 1e-3
_LIMITS = 5.0, 30.0  # on the context and the sensors of new models, in standard deviations


def fit_scales(sample: Subsample) -> tuple[Scales, Subsample]:
    """Also returns the sample's running readings, with glitches left out."""
    low, high = ordinary_range(sample)
    largest = np.minimum(np.maximum(-low, high).clip(1, 1e90) * _MAX_MAGNITUDE, 1e96).tolist()
    zeros, ones = [0.0] * len(largest), [1.0] * len(largest)
    stop_level = _stop_levels(sample).tolist()
    unscaled = Scaler(Scales(largest, stop_level, zeros, zeros, ones))
    sample = sample.take(~unscaled.stopped(sample.values))
    values, margin = sample.values, _GLITCH * (high - low)
    values[(values < low - margin) | (values > high + margin) | (np.abs(values) > largest)] = np.nan

    least, median = quantiles(values, 0.001, 0.5)
    knee = np.where(least > 1e-30, _KNEE * median, 0.0).tolist()
    plain = Scaler(Scales(largest, stop_level, knee, zeros, ones)).standardise(values)
    mean, spread = moments(plain[:, sample.healthy])
    spread = np.where(spread > 1e-9, spread, np.maximum(moments(plain)[1], 1e-6))
    return Scales(largest, stop_level, knee, mean.tolist(), spread.tolist()), sample


def ordinary_range(sample: Subsample) -> tuple[Floats, Floats]:
    """Low and high, without rare outliers. What machines read before a fault is ordinary too."""
    low, high = quantiles(sample.values, 0.001, 0.999)
    low_near, high_near = quantiles(sample.values[sample.near], 0.01, 0.99, absent=np.nan)
    return np.fmin(low, low_near).clip(-1e90, 1e90), np.fmax(high, high_near).clip(-1e90, 1e90)


def quantiles(values: Floats, *shares: float, absent: float = 0.0) -> Floats:
    """Of each column's numbers, rounded towards the median. A row per share."""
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


def _stop_levels(sample: Subsample) -> Floats:
    """A stop takes a good part of the signals to zero together, in health too.

    An operating point that happens to be zero takes few, and a symptom comes only before faults.
    """
    size = np.abs(sample.values)
    (running,) = quantiles(size, 0.75)
    off, between = size < 0.02 * running, (size >= 0.02 * running) & (size < 0.2 * running)
    share = off.mean(axis=0)
    apart = (share > 0.005) & (share < 0.7) & (between.mean(axis=0) < 0.1 * share)
    stop_level = np.zeros(len(running))
    for signal in np.flatnonzero(apart):
        stopped = off[:, signal]
        agreeing = apart & ((off != stopped[:, None]).mean(axis=0) < 0.2 * share[signal])
        enough = agreeing.sum() >= max(2, len(running) / 5, np.count_nonzero(stop_level) + 1)
        in_health = stopped[sample.healthy].mean() > 0.25 * stopped.mean()
        measured = len(np.unique(size[:, signal])) > 20  # and not a flag
        if enough and in_health and measured:
            stop_level = 0.1 * running * agreeing
    return stop_level


def fit_conditions(standard: Floats, sample: Subsample, contexts: int) -> Conditions:
    healthy = sample.healthy
    centres = _regimes(standard[:, healthy], contexts)
    # A missing context is inferred from the sensors. Worn readings count as much as healthy ones
    # in this, or else wear would be explained away as load.
    precision = np.linalg.inv(
        sum(second_moment(standard[:, r], 0.01) for r in (healthy, sample.near))
    )
    draft = Conditions(contexts, *_LIMITS, centres.tolist(), precision.tolist(), [], [], [])
    picked, terms = Corrector(draft).regime_and_terms(standard)
    regime = np.broadcast_to(np.arange(centres.shape[1])[picked], healthy.shape)
    rest = standard[contexts:] - centres[contexts:, regime]

    response = np.zeros((len(rest), len(terms)))
    if contexts:
        # Within lives, so that what sets machines apart is not put down to their conditions.
        causes, effects = sample.within(terms), np.nan_to_num(sample.within(rest))
        response = regress(causes[:, healthy], effects[:, healthy], _RIDGE)
    rest -= response @ terms
    by_regime = [moments(rest[:, healthy & (regime == each)]) for each in range(centres.shape[1])]
    offset, noise = np.array(by_regime).transpose(1, 2, 0)
    # A sensor that is constant in health is measured by how far it ever moves.
    floor = np.maximum(0.1 * noise.max(axis=1), 0.01 * moments(rest)[1])
    noise = np.maximum(noise, np.maximum(floor, 1e-4)[:, None])
    normal = centres[contexts:] + offset
    return replace(draft, response=response.tolist(), normal=normal.tolist(), noise=noise.tolist())


def second_moment(signals: Floats, ridge: float) -> Floats:
    signals = np.nan_to_num(signals)
    moment = signals @ signals.T / max(signals.shape[1], 1)
    return moment + np.diag(ridge * np.diag(moment) + 1e-6)


def precision_of(signals: Floats, ridge: float) -> Floats:
    return np.linalg.inv(second_moment(signals, ridge)).astype(float)


def regress(causes: Floats, effects: Floats, ridge: float) -> Floats:
    """Ridge regression: the matrix that best maps `causes` to `effects`."""
    penalty = ridge * max(causes.shape[1], 1) * np.eye(len(causes))
    return np.linalg.solve(causes @ causes.T + penalty, causes @ effects.T).T.astype(float)


def _regimes(standard: Floats, contexts: int) -> Floats:
    """Each signal's mean in each regime. Adds the furthest reading as a seed until all are near."""
    whole = standard[:, ~np.isnan(standard[:contexts]).any(axis=0)]
    context = whole[:contexts]
    if context.size and (variance := context.var(axis=1).sum()) > 1e-6:
        distances = [((context - context[:, :1]) ** 2).sum(axis=0)]
        for count in range(2, _MOST_REGIMES + 1):
            # Nearly the furthest, so that a few outliers do not start a regime.
            furthest = np.argsort(np.min(distances, axis=0))[-_LEAST_IN_REGIME // 2 :][0]
            distances.append(((context - context[:, [furthest]]) ** 2).sum(axis=0))
            regime = np.argmin(distances, axis=0)
            if np.bincount(regime, minlength=count).min() < _LEAST_IN_REGIME:
                break
            centres = np.array([moments(whole[:, regime == each])[0] for each in range(count)]).T
            misses = ((context - centres[:contexts, regime]) ** 2).sum(axis=0)
            if misses.mean() < _UNEXPLAINED * variance:
                return centres
    return np.zeros((len(standard), 1))
