import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score
from sklearn.neural_network import MLPClassifier, MLPRegressor

from edge.model.inference import Graph
from trainer.fit import onnx_export as exporting
from trainer.fit.calibration import calibrate
from trainer.fit.metrics import average_precision
from trainer.fit.networks import Network, Plan, fit_network
from trainer.fit.reference_model import Fitted

POINTS = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
LABELS = POINTS[:, 0] * POINTS[:, 1] > 0
ROWS = np.arange(len(POINTS))


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_the_file_gives_what_scikit_learn_does(activation):
    mlp = MLPClassifier((5, 4), activation, random_state=0)
    mlp.partial_fit(POINTS, LABELS, classes=[False, True])
    network = Network(list(zip(mlp.coefs_, mlp.intercepts_, strict=True)), activation)
    risk, _ = Graph(exporting.export(Fitted(3, [network]), POINTS)).predict(POINTS)
    assert risk == pytest.approx(mlp.predict_proba(POINTS)[:, 1], abs=1e-6)


def test_an_export_that_disagrees_with_the_fit_is_not_written(monkeypatch):
    network = Network([(np.eye(3), np.zeros(3)), (np.ones((3, 1)), np.zeros(1))], "relu")
    monkeypatch.setitem(exporting._OPERATORS, "relu", "Tanh")
    with pytest.raises(exporting.ExportError):
        exporting.export(Fitted(3, [network]), POINTS)


def test_ctrl_c_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_network(
            Plan((4,), "relu", 0, 1), POINTS, POINTS[:, 0], ROWS, ROWS, np.random.default_rng(0)
        )


def test_the_learning_rate_falls_so_that_training_settles():
    plan = Plan((8,), "tanh", 0, 1, rate=0.5)
    noise = np.random.default_rng(1).normal(size=len(POINTS)).astype(np.float32)
    losses = fit_network(plan, POINTS, noise, ROWS, ROWS, np.random.default_rng(0)).losses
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


def test_weighted_average_precision_agrees_with_scikit_learn():
    scores, weight = POINTS[:, 0].round(1).astype(float), np.abs(POINTS[:, 2]).astype(float)
    expected = average_precision_score(LABELS, scores, sample_weight=weight)
    assert average_precision(scores, LABELS, weight) == pytest.approx(expected)
