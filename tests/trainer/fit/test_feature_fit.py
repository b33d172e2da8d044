import numpy as np
import pytest

from edge.model.features import Features
from trainer.fit.feature_fit import Subsample, fit_features

LIVES, LENGTH = 10, 200
LEFT = np.tile(np.arange(LENGTH)[::-1], LIVES)


def fitted(values, contexts):
    life = np.repeat(np.arange(LIVES), LENGTH)
    sample = Subsample(values.copy(), life, LEFT.astype(float), LEFT > 40, LEFT <= 10)
    names = [f"s{n}" for n in range(values.shape[1])]
    spec, by_fold = fit_features(sample, names, contexts, 10, np.arange(LIVES) % 5)
    return Features(spec), [Features(each) for each in by_fold]


def test_distinct_operating_points_are_each_corrected_for():
    rng = np.random.default_rng(0)
    point = rng.integers(5, size=len(LEFT))
    noise = rng.normal(size=(len(LEFT), 2))
    values = np.column_stack([10.0 * point, np.array([5, -80, 30, 31, 900])[point, None] + noise])
    features, _ = fitted(values, contexts=1)
    corrected, _ = features.corrector.correct(features.scaler.standardise(values))
    assert len(features.directions) == 5
    assert np.abs(corrected.T - noise).mean() < 0.1
    assert not features.scaler.stopped(values).any()  # one of the points is zero


def test_a_stop_takes_several_signals_to_zero_and_a_dead_sensor_is_none():
    values = np.random.default_rng(0).normal(50, 2, (len(LEFT), 4))
    values[LEFT % 50 > 44, :3] = 0
    scaler = fitted(values, contexts=0)[0].scaler
    tried = np.array([[0, 0, 0, 50], [np.nan, 0, 0, 50], [0, 50, 50, 50], [np.nan] * 3 + [50]])
    assert scaler.stopped(tried).tolist() == [True, True, False, False]


def test_a_folds_directions_owe_nothing_to_its_own_failures():
    values = np.random.default_rng(0).normal(size=(len(LEFT), 12))
    near, life = LEFT <= 10, np.repeat(np.arange(LIVES), LENGTH)
    values[near & (life % 5 == 0), 0] += 20
    values[near & (life % 2 == 0), 1] += 8
    values[near & (life % 2 == 1), 2] += 8
    features, by_fold = fitted(values, contexts=0)
    weight = [np.linalg.norm(each.directions[0, :, 0]) for each in (features, *by_fold)]
    assert weight[1] < 0.3
    assert np.delete(weight, 1) == pytest.approx(1, abs=0.1)
