"""Fits the features: above all, the directions in which readings move before a failure."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.linalg import eigh

from edge.core.arrays import Flags, Floats, Ints
from edge.model.features import FeatureSpec, TrendConstants
from edge.model.imputation import impute
from edge.model.normalisation import Corrector, Matrix, Scaler
from trainer.fit.normalisation import (
    fit_conditions,
    fit_scales,
    precision_of,
    regress,
    second_moment,
)
from trainer.fit.subsample import Subsample

# For new models, which store them. A change here leaves existing models as they are.
_TRENDS = TrendConstants(
    half_lives=(0.125, 0.4, 1.2),
    baseline_half_life=0.8,
    baseline_halvings=100.0,
    slope_prior=0.03,
    longest_gap=50.0,
    max_age=20.0,
    squash=8.0,
)
_FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 2, 5
_LEAST_GAIN = 2.5  # variance before a failure, over that in health
_NEIGHBOURS = 5
_RIDGE = 0.02


def fit_features(
    sample: Subsample, signals: Sequence[str], contexts: int, horizon: float, folds: Ints
) -> tuple[FeatureSpec, list[FeatureSpec]]:
    """The model's features, and for each fold those with directions found without its failures."""
    scales, sample = fit_scales(sample)
    standard = Scaler(scales).standardise(sample.values)
    conditions = fit_conditions(standard, sample, contexts)
    corrected, expected = Corrector(conditions).correct(standard)
    regime = None if isinstance(expected.regime, slice) else expected.regime

    change = sample.within(corrected)
    level_precision = precision_of(corrected, _RIDGE)
    change_precision = precision_of(change, _RIDGE)
    change = impute(change, change_precision)
    noise = second_moment(change[:, sample.healthy], 0.002) + 1e-3 * np.eye(len(change))
    # With regimes, count only what a reading shares with its neighbours, which are in others.
    shared = change if regime is None else _neighbours(change, sample.life)

    def strongest(near: Flags) -> tuple[Floats, Floats]:
        moved = change[:, near] @ shared[:, near].T / max(near.sum(), 1)
        gains, vectors = eigh((moved + moved.T) / 2, noise)
        return gains[::-1] + (regime is not None), vectors.T[::-1]

    gains, vectors = strongest(sample.near)
    count = np.clip((gains > _LEAST_GAIN).sum(), _FEWEST_DIRECTIONS, _MOST_DIRECTIONS)
    chosen = [vectors[:count]]
    for fold in range(folds.max() + 1):
        own = strongest(sample.near & (folds[sample.life] != fold))[1][:count]
        chosen.append(chosen[0] @ noise @ own.T @ own)  # rotated to match the model's

    maps = _regime_maps(impute(corrected, level_precision), regime, sample.life, conditions.normal)
    precisions = level_precision.tolist(), change_precision.tolist()
    draft = FeatureSpec(tuple(signals), horizon, _TRENDS, scales, conditions, [], *precisions)
    spec, *by_fold = (replace(draft, directions=(each @ maps).tolist()) for each in chosen)
    return spec, by_fold


def _regime_maps(corrected: Floats, regime: Ints | None, life: Ints, normal: Matrix) -> Floats:
    """Wear shows differently in each regime: these map each to what all have in common."""
    sensors = len(corrected)
    if regime is None:
        return np.eye(sensors, sensors + 1)[None]
    common, causes = _neighbours(corrected, life), np.vstack([corrected, np.ones(len(life))])
    regimes = (regime == each for each in range(len(normal[0])))
    return np.array([regress(causes[:, rows], common[:, rows], _RIDGE) for rows in regimes])


def _neighbours(signals: Floats, life: Ints) -> Floats:
    """The mean of the readings on either side, in the same life."""
    total, count = np.zeros_like(signals), np.zeros(len(life))
    for shift in (*range(-_NEIGHBOURS, 0), *range(1, _NEIGHBOURS + 1)):
        same = np.roll(life, shift) == life
        total += np.roll(signals, shift, axis=1) * same
        count += same
    return total / np.maximum(count, 1)
