"""Fits what a healthy machine reads under given conditions."""

import numpy as np
from msgspec.structs import replace

from edge.core.arrays import Floats
from edge.model.normalisation import Conditions, Corrector
from trainer.fit.scales import moments
from trainer.fit.subsample import Survey

_MOST_REGIMES = 12
_LEAST_IN_REGIME = 30
_UNEXPLAINED = 1e-3  # of the context's variance, for it to count as a few distinct points
_RIDGE = 1e-3
_LIMITS = 5.0, 30.0  # on the context and the sensors of new models, in standard deviations


def fit_conditions(standard: Floats, sample: Survey, contexts: int) -> Conditions:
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
    """The matrix that best takes `causes` to `effects`."""
    penalty = ridge * max(causes.shape[1], 1) * np.eye(len(causes))
    return np.linalg.solve(causes @ causes.T + penalty, causes @ effects.T).T.astype(float)


def _regimes(standard: Floats, contexts: int) -> Floats:
    """Each signal's mean in each regime. Adds the furthest reading as a seed until all are near."""
    whole = standard[:, ~np.isnan(standard[:contexts]).any(axis=0)]
    context = whole[:contexts]
    if context.size and (variance := context.var(axis=1).sum()) > 1e-6:
        distances = [((context - context[:, :1]) ** 2).sum(axis=0)]
        for count in range(2, _MOST_REGIMES + 1):
            # Nearly the furthest, so that a few stray readings found no regime.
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
