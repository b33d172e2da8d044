import numpy as np
import pytest
from scipy.special import expit
from sklearn.neural_network import MLPClassifier, MLPRegressor

from edge.model.inference import Graph
from trainer.fit import fitted_model
from trainer.fit.calibration import calibrate
from trainer.fit.fitted_model import ReferenceModel
from trainer.fit.metrics import average_precision, bootstrap_average_precision, bootstrap_counts
from trainer.fit.networks import Hyperparameters, Network, fit_network, fit_neuron

POINTS = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
LABELS = POINTS[:, 0] * POINTS[:, 1] > 0
ROWS = np.arange(len(POINTS))


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_the_file_gives_what_scikit_learn_does(activation):
    mlp = MLPClassifier((5, 4), activation, random_state=0)
    mlp.partial_fit(POINTS, LABELS, classes=[False, True])
    network = Network(list(zip(mlp.coefs_, mlp.intercepts_, strict=True)), activation)
    risk, _ = Graph(fitted_model.export(ReferenceModel(3, [network]), POINTS)).predict(POINTS)
    assert risk == pytest.approx(mlp.predict_proba(POINTS)[:, 1], abs=1e-6)


def test_an_export_that_disagrees_with_the_fit_is_not_written(monkeypatch):
    network = Network([(np.eye(3), np.zeros(3)), (np.ones((3, 1)), np.zeros(1))], "relu")
    monkeypatch.setitem(fitted_model._OPERATORS, "relu", "Tanh")
    with pytest.raises(fitted_model.ExportError):
        fitted_model.export(ReferenceModel(3, [network]), POINTS)


def test_ctrl_c_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_network(
            Hyperparameters((4,), "relu", 0, 1),
            POINTS,
            POINTS[:, 0],
            ROWS,
            ROWS,
            np.random.default_rng(0),
        )


def test_the_learning_rate_falls_so_that_training_settles():
    hyperparameters = Hyperparameters((8,), "tanh", 0, 1, rate=0.5)
    noise = np.random.default_rng(1).normal(size=len(POINTS)).astype(np.float32)
    losses = fit_network(
        hyperparameters, POINTS, noise, ROWS, ROWS, np.random.default_rng(0)
    ).losses
    moves = np.abs(np.diff(np.array(losses)[:, 0]))
    assert moves[-3:].mean() < moves[3:8].mean() / 3


def test_calibration_restores_the_true_odds_after_healthy_rows_are_thinned():
    rng = np.random.default_rng(0)
    score = rng.normal(size=400_000)
    truth = expit(2 * score - 5)
    positive = rng.random(len(score)) < truth
    kept = positive | (rng.random(len(score)) < 0.1)
    weight = np.where(positive, 1.0, 10.0)[kept]
    calibration = calibrate(100 * score[kept] + 7, positive[kept], weight, failures=1000)
    assert np.abs(calibration(100 * score + 7) - truth).max() < 0.03


def test_each_bootstrap_sample_has_the_average_precision_that_scikit_learn_gives_it():
    scores, weight = POINTS[:, 0].round(1).astype(float), np.abs(POINTS[:, 2]).astype(float)
    group = ROWS % 20
    expected = [average_precision(scores, LABELS, weight * n[group]) for n in bootstrap_counts(20)]
    found = bootstrap_average_precision(scores, LABELS, weight, group)[:, 0]
    assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("penalty", [0.1, 100])
def test_a_neuron_is_penalised_as_asked_with_no_deprecated_parameter(penalty):
    labels = POINTS[:, 0] + POINTS[:, 1] ** 2 > 1
    fitted = fit_neuron(POINTS, labels, penalty)
    gradient = POINTS.T @ (expit(fitted(POINTS)) - labels) + penalty * fitted.layers[0][0][:, 0]
    assert np.abs(gradient).max() < 0.1
