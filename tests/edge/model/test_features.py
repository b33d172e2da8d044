import numpy as np
import pytest

from edge.core.readings import align
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.model.attribution import reasons
from edge.model.normalisation import impute
from edge.store.model_file import load_model
from simulator.plant import Plant

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def model(plant):
    return load_model(plant.model)


@pytest.fixture
def rows(model):
    """Ten days of three machines, in time order."""
    (readings,) = Plant(3, 10, 5, 3600).readings()
    signals = model.manifest.features.signals
    values = align(readings.values, readings.signals, signals).copy()
    return Rows(readings.machine, 0 * readings.machine, readings.time, signals, values)


def features_of(model, rows, cuts=(), fresh=None):
    state = np.zeros((3, model.features.state_width))
    found = np.empty((len(rows), model.features.width), np.float32)
    for part in np.split(np.arange(len(rows)), cuts):
        part = part[np.argsort(rows.machine[part], kind="stable")]
        segments = Segments(rows.machine[part], None if fresh is None else fresh[part])
        found[part] = model.features.update(rows.take(part), segments, state)
    assert np.isfinite(state).all()
    return found


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_scores_do_not_depend_on_how_batches_are_cut(model, rows, size):
    rng = np.random.default_rng(0)
    rows.values[rng.random(rows.values.shape) < 0.2] = np.nan
    fresh, cuts = rng.random(len(rows)) < 0.01, [0, *range(0, len(rows), size)]
    risk, life = model.predict(features_of(model, rows, fresh=fresh))
    parts = [model.predict(part) for part in np.split(features_of(model, rows, cuts, fresh), cuts)]
    np.testing.assert_allclose(np.concatenate([part[0] for part in parts]), risk, 0, 1e-6)
    np.testing.assert_allclose(np.concatenate([part[1] for part in parts]), life, 0, 1e-5)


def test_a_new_life_remembers_nothing(model, rows):
    rows = rows.take(rows.machine == 0)
    again = features_of(model, rows, fresh=np.arange(len(rows)) == 100)[100:]
    np.testing.assert_allclose(again, features_of(model, rows.take(slice(100, None))), atol=1e-5)


@pytest.mark.parametrize("signal", range(7))
@pytest.mark.parametrize("absurd", [1e308, -1e308, np.inf])
def test_an_absurd_value_counts_as_a_missing_one(model, rows, signal, absurd):
    running = ~model.features.scaler.stopped(rows.values)
    rows.values[running, signal] = np.nan
    without = features_of(model, rows)
    rows.values[running, signal] = absurd
    assert np.array_equal(features_of(model, rows), without)
    assert np.median(model.predict(without)[0]) < 0.02


def test_a_reading_with_no_sensor_gets_no_score(model, rows):
    rows.values[5] = rows.values[9, model.features.corrector.contexts :] = np.nan
    assert np.flatnonzero(np.isnan(model.predict(features_of(model, rows))[0])).tolist() == [5, 9]


@pytest.mark.parametrize("gap", [1e7, 1e15])
def test_a_long_gap_is_survived(model, rows, gap):
    rows.time[300:] += gap
    assert np.median(model.predict(features_of(model, rows))[0][300:]) < 0.02


def test_a_stopped_machine_keeps_its_features_and_cites_no_reading(model, rows):
    rows = rows.take(rows.machine == 0)
    found, stopped = features_of(model, rows), model.features.scaler.stopped(rows.values)
    held = np.flatnonzero(stopped[1:]) + 1
    assert len(held) > 5
    np.testing.assert_allclose(found[held], found[held - 1], atol=1e-6)
    first = reasons(model, rows.values[held[-1:]], found[held[-1:]])[0][0]
    assert (first.value, first.normal) == (None, None)


def test_a_gap_is_filled_with_its_conditional_mean():
    rng = np.random.default_rng(0)
    covariance, values = np.cov(rng.normal(size=(5, 9))), rng.normal(size=(5, 200))
    gone = rng.random(values.shape) < 0.4
    found = impute(np.where(gone, np.nan, values), np.linalg.inv(covariance))
    for column, lost, result in zip(values.T, gone.T, found.T, strict=True):
        weights = np.linalg.solve(covariance[~lost][:, ~lost], column[~lost])
        assert result == pytest.approx(covariance[:, ~lost] @ weights)
