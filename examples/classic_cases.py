"""What one neuron can and cannot learn, through Forewarn's own trainer, export and runtime.

Run as `python examples/classic_cases.py [PICTURE]`. It needs the `examples` extra.
"""

import sys

import numpy as np
from sklearn.linear_model import Perceptron

from edge.model.inference import Graph
from trainer.fit.fitted_model import ReferenceModel, export
from trainer.fit.networks import Hyperparameters, Network, fit_network, neuron

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
AND, OR, XOR = np.array([[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]], bool)


def served(network):
    """The network's output as onnxruntime gives it, from an exported file."""
    trial = np.eye(network.width, dtype=np.float32)
    graph = Graph(export(ReferenceModel(network.width, [network]), trial))
    return lambda points: graph.log_odds(np.asarray(points, np.float32))


def step_perceptron(weights, threshold):
    sums = np.array(weights, float)[:, None], np.array([-threshold])
    return served(Network([sums, (np.ones((1, 1)), np.zeros(1))], "step"))


def xor_by_hand():
    """h1 = relu(x1 + x2), h2 = relu(x1 + x2 - 1), o = h1 - 2 h2."""
    hidden = np.ones((2, 2)), np.array([0.0, -1.0])
    return served(Network([hidden, (np.array([[1.0], [-2.0]]), np.zeros(1))], "relu"))


def perceptron_rule(labels):
    rule = Perceptron(max_iter=100, tol=None, shuffle=False).fit(CORNERS, labels)
    return served(neuron(rule.coef_[0], rule.intercept_[0]))


def trained(points, labels, hidden=(), activation="relu"):
    rows = np.arange(len(points))
    hyperparameters = Hyperparameters(
        hidden, activation, penalty=1e-4, samples=50_000 + 2000 * len(rows), rate=0.05
    )
    return served(
        fit_network(hyperparameters, points, labels, rows, rows, np.random.default_rng(0))
    )


def circle(seed=0):
    """Points in a square, and whether each is inside a circle that holds half of them."""
    points = np.random.default_rng(seed).uniform(0, 1, (400, 2)).astype(np.float32)
    return points, ((points - 0.5) ** 2).sum(axis=1) < 0.5 / np.pi


def draw(path):
    from matplotlib.figure import Figure

    ring, by_hand = circle(), xor_by_hand()
    cases = {
        "AND, perceptron rule": (CORNERS, AND, perceptron_rule(AND)),
        "OR, perceptron rule": (CORNERS, OR, perceptron_rule(OR)),
        "XOR, perceptron rule": (CORNERS, XOR, perceptron_rule(XOR)),
        "XOR, two ReLUs set by hand": (CORNERS, XOR, lambda points: by_hand(points) - 0.5),
        "XOR, a trained hidden layer": (CORNERS, XOR, trained(CORNERS, XOR, (8,))),
        "XOR, with no activation": (CORNERS, XOR, trained(CORNERS, XOR, (8,), "identity")),
        "Circle, a single neuron": (*ring, trained(*ring)),
        "Circle, a hidden layer": (*ring, trained(*ring, (32,), "tanh")),
    }
    figure = Figure((13, 7), layout="constrained")
    x, y = np.meshgrid(*[np.linspace(-0.2, 1.2, 200)] * 2)
    panels = figure.subplots(2, 4).flat
    for panel, (name, (points, labels, output)) in zip(panels, cases.items(), strict=True):
        title = f"{name}: {np.mean((output(points) > 0) == labels):.0%} right"
        says = output(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape) > 0
        panel.pcolormesh(x, y, says, cmap="coolwarm", vmin=0, vmax=1, alpha=0.3)
        panel.scatter(*points.T, c=labels, cmap="coolwarm", s=200 / len(points) ** 0.5)
        panel.set_title(title, fontsize=10)
        print(title)
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    draw(sys.argv[1] if sys.argv[1:] else "classic_cases.png")
