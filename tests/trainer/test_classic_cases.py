from itertools import product

import numpy as np
import pytest

from examples import classic_cases as classic
from examples.classic_cases import AND, CORNERS, OR, XOR


def right(output, labels, points=CORNERS):
    return np.mean((output(points) > 0) == labels)


def test_a_step_perceptron_fires_only_above_its_threshold():
    assert classic.step_perceptron((-2, 3, -1), 1.5)([(1, 1, 0), (0, 1, 1)]).tolist() == [0, 1]


@pytest.mark.parametrize(("labels", "learned"), [(AND, True), (OR, True), (XOR, False)])
def test_the_perceptron_rule_learns_only_what_a_line_separates(labels, learned):
    assert (right(classic.perceptron_rule(labels), labels) == 1) == learned


def test_two_relus_give_xor_exactly():
    assert classic.xor_by_hand()(CORNERS).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_a_hidden_layer_learns_xor_unless_it_has_no_activation(activation):
    learned = right(classic.trained(CORNERS, XOR, (8,), activation), XOR) == 1
    assert learned == (activation != "identity")


def test_a_single_neuron_learns_all_boolean_functions_but_two():
    functions = np.array(list(product([False, True], repeat=4)))
    failed = [f.tolist() for f in functions if right(classic.trained(CORNERS, f), f) < 1]
    assert failed == [XOR.tolist(), (~XOR).tolist()]


def test_a_circle_takes_a_hidden_layer():
    taught, (points, labels) = classic.circle(), classic.circle(seed=1)
    assert right(classic.trained(*taught), labels, points) < 0.7
    assert right(classic.trained(*taught, (32,), "tanh"), labels, points) > 0.95


def test_the_example_draws_its_picture(tmp_path, capsys):
    classic.draw(tmp_path / "cases.png")
    assert (tmp_path / "cases.png").read_bytes().startswith(b"\x89PNG")
    assert "XOR, a trained hidden layer: 100% right" in capsys.readouterr().out
