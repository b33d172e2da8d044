import csv
import json

import numpy as np
import pytest

from edge.core.errors import UserError
from edge.model.inference import any_model
from edge.store.model_file import load, load_model
from forewarn.commands.history import HistorySource
from tests.rig.programs import forewarn
from tests.trainer.fleets import write_csv
from trainer.fit.leakage import refuse_leaks
from trainer.fit.settings import Settings
from trainer.fit.tabular import fit_table
from trainer.fit.tabular_inputs import read_cases

HEADER = "id", "serial", "grade", "torque", "speed", "broke"


def rows(count, seed):
    """A part breaks when its power is too high for its grade."""
    rng = np.random.default_rng(seed)
    grade, (torque, speed) = rng.choice(["low", "high"], count), rng.uniform(1, 2, (2, count))
    broke = np.where(torque * speed > np.where(grade == "low", 2.8, 3.4), "yes", "no")
    serials = [f"S{seed}-{number}" for number in range(count)]
    return list(zip(range(count), serials, grade, torque, speed, broke, strict=True))


def cases_of(folder, header, cells):
    return read_cases(
        HistorySource([write_csv(folder / "t.csv", header, cells)]).table(), "broke", (), None
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    past = write_csv(folder / "past.csv", HEADER, rows(1500, 0))
    done = forewarn("train", past, "--label-column", "broke", "--out", folder / "m.onnx")
    assert "clearly beats the best single threshold" in done.stdout
    assert (folder / "m.html").exists()
    return folder / "m.onnx"


def test_categories_are_learned_from_and_ids_are_not(model, tmp_path):
    assert load(model, any_model).manifest.features.signals == ("grade", "torque", "speed")
    live = write_csv(tmp_path / "live.csv", HEADER, rows(1000, 1))
    results = json.loads(
        forewarn("evaluate", model, live, "--label-column", "broke", "--json").stdout
    )
    assert results["reading"]["average_precision"] > 0.98
    assert results["alert"]["true"] == results["reading"]["tp"] > 100


def test_scores_keep_the_rows_order_whatever_is_missing(model, tmp_path):
    cells = [(1.9, 1.6, "low"), (1.9, 1.6, "high"), ("", "", ""), (1, "", "new"), (1e308, 2, "low")]
    live = write_csv(
        tmp_path / "live.csv", ("id", "speed", "torque", "grade"), [(7, *c) for c in cells]
    )
    forewarn("score", model, live, "--out", tmp_path / "out.csv")
    header, *scored = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["row", "risk", "alerts"]
    assert [(row, risk and round(float(risk)), alerts) for row, risk, alerts in scored] == [
        ("1", 1, "failure_risk"),
        ("2", 0, ""),
        ("3", "", ""),
        ("4", 0, ""),
        ("5", 1, "failure_risk"),
    ]


def test_the_gateway_refuses_it(model):
    with pytest.raises(UserError, match=r"independent rows.*only `score` and `evaluate`"):
        load_model(model)


def test_columns_that_give_the_answer_away_are_all_named(tmp_path):
    rng, cells = np.random.default_rng(0), []
    for row in rows(1000, 0):
        broke = row[-1] == "yes"
        cause = rng.choice(["jam", "burn"]) if broke else ""
        cells.append(
            (*row, int(cause == "jam"), cause, rng.random() + broke, int(rng.random() < 0.05))
        )
    with pytest.raises(UserError, match=r"^jam, cause and cost give .* --ignore jam,cause,cost$"):
        refuse_leaks(cases_of(tmp_path, (*HEADER, "jam", "cause", "cost", "rare"), cells))


@pytest.mark.parametrize(
    ("choices", "learned"),
    [({}, True), ({"hidden": ()}, False), ({"hidden": (8,), "activation": "identity"}, False)],
)
def test_the_network_is_the_users_choice(tmp_path, choices, learned):
    cells = [(a, b, a ^ b) for a in (0, 1) for b in (0, 1)] * 20
    cases = cases_of(tmp_path, ("a", "b", "broke"), cells)
    model = fit_table(cases, Settings(**choices)).model
    flagged = model.risk(cases.values[:4]) >= model.manifest.threshold
    assert (flagged.tolist() == [False, True, True, False]) == learned


def test_bad_labels_are_said(tmp_path):
    with pytest.raises(UserError, match="holds 'maybe'"):
        cases_of(tmp_path, ("a", "broke"), [(1, "yes"), (2, "maybe")])
    cases = cases_of(tmp_path, ("a", "broke"), [(n % 7, n < 2) for n in range(40)])
    with pytest.raises(UserError, match="too few failures"):
        fit_table(cases, Settings())


def test_a_copied_row_does_not_answer_for_its_original(tmp_path):
    rng = np.random.default_rng(0)
    noise = [(*rng.normal(size=2), int(rng.random() < 0.2)) for _ in range(150)]
    fit = fit_table(cases_of(tmp_path, ("a", "b", "broke"), noise * 4), Settings())
    assert fit.selection.chosen.candidate.average_precision < 2 * fit.selection.validation.base_rate


def test_a_copy_of_the_label_is_named_among_few_failures(tmp_path):
    cells = [(n % 37, int(n < 5), int(n < 5)) for n in range(200)]
    with pytest.raises(UserError, match=r"^scrapped gives the answer away"):
        refuse_leaks(cases_of(tmp_path, ("a", "scrapped", "broke"), cells))
