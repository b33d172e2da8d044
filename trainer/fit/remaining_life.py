"""Fits remaining life: networks for the estimate, and their held-out errors for an 80% interval."""

import logging
from collections.abc import Sequence

import numpy as np

from edge.core.arrays import Floats, Singles
from trainer.fit.augmentation import Examples
from trainer.fit.dataset import Dataset
from trainer.fit.fitted_model import GAIN, KNOTS, SHIFT, RemainingLifeModel, share_of_cap
from trainer.fit.networks import Hyperparameters, Network, held_out

_MIN_FAILURES = 5
_HIDDEN, _PENALTY, _INPUT_NOISE = (64, 32), 0.1, 0.1
_MOST_SAMPLES, _SAMPLES_PER_READING = 4_000_000, 100
_JUST_JOINED = np.log1p(1.5)  # horizons watched, on the scale of the age feature
# A little inside 10% and 90%, as the ensemble errs less than the one network that was held out.
_TAILS = (0.115, 0.885)
_LEAST_NEIGHBOURS = 50

log = logging.getLogger("forewarn")


def fit_remaining_life(dataset: Dataset, rng: np.random.Generator) -> RemainingLifeModel | None:
    real, rows, cap = dataset.validation_rows, dataset.examples, dataset.cap
    below, settings = real.failed & (real.left < cap), dataset.settings
    failed = np.unique(real.life[below])
    if len(failed) < _MIN_FAILURES or len(np.unique(dataset.folds[failed])) < 2:
        log.info("remaining life is left out: it needs %d failures", _MIN_FAILURES)
        return None
    # Readings closer than a thirtieth of a horizon say little more than their neighbours.
    readings = min(int(below.sum()), round(30 * cap * len(failed)))
    params = Hyperparameters(
        _HIDDEN if settings.hidden is None else settings.hidden,
        settings.activation or "relu",
        _PENALTY,
        min(_MOST_SAMPLES, _SAMPLES_PER_READING * readings),
        input_noise=np.full(dataset.features.count, _INPUT_NOISE),
    )
    targets = (GAIN * np.minimum(rows.left / cap, 1) + SHIFT).astype(np.float32)
    usable = rows.failed | (rows.left >= cap)  # near the end of a censored life it is unknown
    weights = rows.weight if np.ptp(rows.weight) else None
    networks = dataset.fit_folds("remaining life", params, targets, usable, rng, weights)

    age, unit = dataset.features.age, dataset.history.clock.life_unit
    young = np.flatnonzero(rows.joined & (rows.inputs[:, age] < _JUST_JOINED))[::5]
    errors = [
        _error_table(dataset, networks, dataset.trends[young], rows.take(young)),
        _error_table(dataset, networks, dataset.validation.inputs, real),
    ]
    return RemainingLifeModel(networks, np.hstack(errors), age, dataset.max_life / unit)


def _error_table(
    dataset: Dataset, networks: Sequence[Network], inputs: Singles, rows: Examples
) -> Floats:
    """The tails of the error near each knot, among held-out readings that were below the cap."""
    below = rows.failed & (rows.left < dataset.cap)
    share = share_of_cap(held_out(networks, inputs[below], dataset.folds[rows.life[below]]))
    error = rows.left[below] / dataset.cap - share
    count = max(len(error) // 12, _LEAST_NEIGHBOURS)
    nearest = (error[np.argsort(np.abs(share - knot))[:count]] for knot in KNOTS)
    table = np.array([np.quantile(near if len(near) else [-1, 1], _TAILS) for near in nearest])
    table[-2:, 1] = 1 - KNOTS[-2:]  # an estimate at the cap means "at least"
    return table
