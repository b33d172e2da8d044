from dataclasses import replace

import msgspec
import numpy as np
import pytest

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.errors import UserError
from edge.model.manifest import Fingerprint
from edge.store.model_file import load_model
from tests.trainer.fleets import SETTINGS, fleet, write_history
from tests.trainer.test_train import run
from trainer.backtest.evaluate import evaluate
from trainer.backtest.replay import engine_for
from trainer.fit.compare import compare, run_current
from trainer.fit.fingerprint import find_seen, fingerprint_of
from trainer.fit.timeseries import fit_series
from trainer.report.promotion import advice_on, permutation_p_value

QUICK = replace(SETTINGS, hidden=())
FLAGS = "--run-to-failure", "--context", "load", "--hidden", "none"


def part(history, keep):
    readings = history.readings.take(keep)
    last = {readings.names[m]: t for m, t in zip(readings.machine, readings.time, strict=True)}
    events = [event for event in history.events if event.time <= last.get(event.machine, 0)]
    return replace(
        history, readings=readings, clock_epochs=history.clock_epochs[keep], events=events
    )


def altered(history, **fields):
    return replace(history, readings=replace(history.readings, **fields))


def seen_to(trained_on, history):
    seen = msgspec.json.decode(msgspec.json.encode(fingerprint_of(trained_on)), type=Fingerprint)
    return [[last for _, last in spans] for spans in find_seen(seen, history).values()]


def test_a_model_knows_its_readings_again_and_no_others():
    whole = fleet(2)
    time, values = whole.readings.time, whole.readings.values
    early = part(whole, time <= 50)
    assert seen_to(early, whole) == seen_to(early, part(whole, time > 40)) == [[50], [50]]
    assert seen_to(early, altered(whole, values=values.round(2))) == [[50], [50]]
    assert seen_to(early, altered(whole, names=["new", "ids"])) == [[50], [50]]
    assert seen_to(early, altered(whole, signals=tuple("abcd"))) == [[50], [50]]
    assert seen_to(early, fleet(2, seed=1)) == [[], []]  # the same ids and counts, in other lives


def test_hours_that_never_repeat_a_stamp_are_seen_only_in_the_clock_epoch_that_was():
    both = fleet(2)
    clock_epochs = both.readings.machine
    both = altered(
        both, names=["m"], machine=0 * clock_epochs, time=both.readings.time + 0.37 * clock_epochs
    )
    both = replace(both, clock_epochs=clock_epochs, events=[])
    first = part(both, (clock_epochs == 0) & (both.readings.time <= 50))
    assert seen_to(first, both) == [[50], []]
    # Nothing says that it is another.
    assert seen_to(first, part(both, clock_epochs == 1)) == [[50]]


def test_on_a_wall_clock_the_id_and_the_time_are_enough():
    first, second = (replace(fleet(2, seed=seed), clock=Clock(True)) for seed in (0, 1))
    early = part(first, first.readings.time <= 50)
    assert seen_to(early, altered(second, names=["m00", "other"])) == [[50], []]


@pytest.mark.parametrize(
    ("saving", "p_value"),
    [([10, 10, 10, 0], 1 / 8), ([-1] * 5, 1 / 32), ([500], 1 / 2), ([10, 1, -1], 3 / 8), ([0], 1)],
)
def test_the_p_value_is_that_of_tossing_a_coin_for_each_life(saving, p_value):
    assert permutation_p_value(np.array(saving, float)) == pytest.approx(p_value, abs=0.012)


@pytest.fixture(scope="module")
def plant():
    history = fleet(6, lives=2)
    return history, fit_series(history, QUICK)


def beside(fit, model, tmp_path):
    return compare(fit, run_current(tmp_path / "old.onnx", model, fit.dataset.history, Config()))


def test_only_what_came_after_the_current_model_is_judged(plant, tmp_path):
    history, fit = plant
    model = fit_series(part(history, history.readings.time <= 135), QUICK).model
    comparison = beside(fit, model, tmp_path)
    assert [life.time[0] for life in comparison.lives] == [136] * 6
    old, new = comparison.outcomes[10]
    assert old.caught.sum() == new.caught.sum() == 6
    assert advice_on(comparison).headline.startswith("No clear winner")

    second_last = sorted(event.time for event in history.events)[-3]
    model = fit_series(part(history, history.readings.time <= second_last), QUICK).model
    assert "unseen data has 2" in advice_on(beside(fit, model, tmp_path)).headline
    assert "no unseen data" in advice_on(beside(fit, fit.model, tmp_path)).headline


def test_a_worse_model_is_advised_against_and_the_current_graded_as_by_evaluate(plant, tmp_path):
    model, history = plant[1].model, fleet(8, seed=3)
    blind = altered(history, values=fleet(8, seed=3, worn=False).readings.values)
    current = run_current(tmp_path / "old.onnx", model, history, Config())
    comparison = compare(fit_series(blind, replace(QUICK, miss_cost=0.5)), current)
    assert advice_on(comparison).headline.startswith("Keep the current model")

    old = comparison.outcomes[10][0]
    card = evaluate(engine_for(model, history, Config()), history, "failure_risk")["alert"]
    counts = old.caught.sum(), old.missed.sum(), old.false.sum()
    assert counts == (card["true"], card["missed"], card["false"])


def test_a_fault_found_with_no_warning_is_a_miss(plant, tmp_path):
    history = fleet(5, seed=4, worn=False, kind="repair", fault_found=True)
    old, _ = beside(fit_series(history, QUICK), plant[1].model, tmp_path).outcomes[10]
    assert old.missed.all() and len(old.missed) == 5


def test_the_serving_file_gives_way_only_to_a_better_model(plant, tmp_path):
    serving = tmp_path / "<b>.onnx"
    serving.write_bytes(plant[1].model.content)
    # A fault of a new kind, which shows in another signal.
    history = fleet(6, seed=5)
    healthy = fleet(6, seed=5, worn=False).readings.values
    values = healthy + np.roll(history.readings.values - healthy, 2, axis=1)
    path = write_history(tmp_path / "h.csv", altered(history, values=values))
    flags = path, *FLAGS, "--horizon", 12, "--out", serving, "--compare", serving

    said = run("train", *flags, "--ignore", "heat")
    assert "Switch: the new" in said and "current model's own, 10," in said
    assert "lacks" not in said
    report = (tmp_path / "<b>.html").read_text()
    assert "Switch: the new" in report and "&lt;b&gt;.onnx was not trained on" in report
    better = load_model(serving).id
    assert better != plant[1].model.id

    said = run("train", *flags)
    assert "no unseen data" in said and "left as it was" in said
    assert load_model(serving).id == better != load_model(tmp_path / "<b>.candidate.onnx").id


def test_a_signal_that_the_files_lack_is_named(plant, tmp_path):
    history = altered(fleet(5, seed=6), signals=("wear", "heat", "buzz", "load"))
    advice = advice_on(beside(fit_series(history, QUICK), plant[1].model, tmp_path))
    assert "lacks the current model's hum" in str(advice)


@pytest.mark.parametrize(
    ("flags", "name", "said"),
    [
        ("--run-to-failure --horizon 24h", "old.onnx", "its clock is a counter"),
        ("--run-to-failure --horizon 10", "old.onnx", "none of the model's signals"),
        ("--run-to-failure --horizon 10", "absent.onnx", "cannot read the model"),
        ("--label-column a", "old.onnx", "--compare is for models of machines"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_training(plant, tmp_path, flags, name, said):
    (tmp_path / "old.onnx").write_bytes(plant[1].model.content)
    history = altered(fleet(2), signals=tuple("abcd"))
    stamps = history.readings.time * 600 + 1.7e9 if "24h" in flags else history.readings.time
    path = write_history(tmp_path / "h.csv", altered(history, time=stamps))
    with pytest.raises(UserError, match=said):
        run("train", path, *flags.split(), "--out", tmp_path / "m", "--compare", tmp_path / name)


def test_a_model_of_normal_behaviour_is_graded_on_its_anomalies(tmp_path):
    history, old = fleet(6, seed=7), tmp_path / "old.onnx"
    early = write_history(tmp_path / "early.csv", part(history, history.readings.time <= 30))
    run("train", early, "--context", "load", "--out", old)
    path = write_history(tmp_path / "h.csv", history)
    said = run("train", path, *FLAGS, "--horizon", 10, "--out", tmp_path / "m", "--compare", old)
    assert "graded on its anomaly alerts" in said
    assert f"{len(history.readings) - 6 * 30} readings of 6 machines, with 6 failures" in said
    assert "0 of 6" not in said
