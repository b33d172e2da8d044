"""What training reports of its alerts is what the engine makes of the same risks."""

from dataclasses import replace

import numpy as np
import pytest

from edge.config.config import Config
from edge.core.clock import Clock
from edge.core.events import Event
from edge.core.hysteresis import AlarmRule
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.model.manifest import Columns
from edge.scorecard.alert_level import Episode
from edge.store.model_file import load_model
from tests.trainer.fleets import SETTINGS, fleet
from trainer.backtest.evaluate import evaluate
from trainer.backtest.replay import engine_for, running_only
from trainer.commands.train import train
from trainer.fit.folds import lives_of
from trainer.fit.grading import AlertGrader
from trainer.history.history import History

TIME_BASE = TimeBase(wall=False, horizon=10, interval=1)
RULE = AlarmRule(0.5, 0.25, raise_after=2, clear_after=2)
RUNNING = Config(running="speed > 0", horizon=10, startup=0)


def history_of(high=(), stopped=(), events=(), time=range(1, 101)):
    """One machine, whose signal `risk` stands for its held-out risk."""
    time = np.array(time, float)
    values = np.column_stack([np.isin(time, high), ~np.isin(time, stopped)]).astype(float)
    zeros = np.zeros(len(time), np.int64)
    readings = Readings(["m"], zeros, time, ("risk", "speed"), values)
    return History(readings, zeros, list(events), Clock(False), Columns())


def event(kind, time, **fields):
    return Event("m", kind, float(time), clock_epoch=0, **fields)


def graded(history, config=None, rule=RULE):
    lives = lives_of(running_only(history, config) if config else history)
    risks = [life.values[:, 0] for life in lives]
    return AlertGrader(history, config or Config(), TIME_BASE).grade(lives, [(risks, rule)])[0]


def counts(grades):
    return {outcome: count for outcome, count in grades.counts.items() if count}


def test_a_stop_does_not_run_down_the_delay():
    history = history_of(high=[20, 41], stopped=range(21, 41))
    assert counts(graded(history, RUNNING)) == {}
    assert counts(graded(history_of(high=[20, 21, 22]), RUNNING)) == {"false": 1}


def test_an_alert_turns_false_while_its_machine_stands_still():
    history = history_of(high=[50, 51, 52], stopped=range(60, 101))
    assert counts(graded(history, RUNNING)) == {"false": 1}


def test_a_failure_with_no_reading_since_the_last_downtime_is_missed():
    failures = event("failure", 50, end=60.0), event("failure", 60.5)
    grades = graded(history_of(high=range(40, 51), events=failures))
    assert counts(grades) == {"true": 1, "missed": 1}
    assert grades.leads == [8]
    assert grades.outcomes["true"].tolist() == [1, 0]


def test_an_inspection_in_the_downtime_grades_the_alert_that_it_names():
    repair = event("repair", 50, end=60.0)
    grades = graded(history_of(high=range(40, 51), events=[repair]))
    assert counts(grades) == {"unverified": 1}
    finding = event("inspection", 55, fault_found=True, alert=grades.episodes[0][0].id)
    assert counts(graded(history_of(high=range(40, 51), events=[repair, finding]))) == {"true": 1}


@pytest.mark.parametrize("cells_per_step", [2, 8, 10_000])
def test_readings_that_share_a_stamp_each_get_their_own_risk(cells_per_step, monkeypatch):
    monkeypatch.setattr("trainer.backtest.replay._CELLS_PER_STEP", cells_per_step)
    history = history_of(time=np.repeat(np.arange(1, 21), 3))
    history.readings.values[:, 1] = np.arange(60)
    history.readings.values[[13, 32], 0] = 1
    (episodes,) = graded(history, rule=AlarmRule(0.5, 0.25, 0, 0)).episodes
    assert [(each.raised, each.cleared) for each in episodes] == [(5, 5), (11, 12)]


def test_an_alert_that_is_open_when_the_graded_part_begins_counts_from_then():
    history = history_of(events=[event("failure", 100)])
    (life,) = lives_of(history)
    part = replace(life, time=life.time[89:], values=life.values[89:])
    episodes = [Episode("a", 0, 10, 20), Episode("b", 0, 30)]
    (grades,) = AlertGrader(history, Config(), TIME_BASE).regrade([part], [[episodes]], 10)
    assert (counts(grades), grades.leads) == ({"true": 1}, [10])


def test_the_terminal_the_report_and_the_manifest_agree_with_evaluate(tmp_path):
    history, out = fleet(6), tmp_path / "m.onnx"
    first = history.events[0]
    # It fails again on being started, before it has sent a reading.
    again = Event(first.machine, "failure", first.time + 3, clock_epoch=0)
    history = replace(history, events=[*history.events, again])
    said = train(
        history,
        replace(SETTINGS, hidden=()),
        out,
        config=Config(running="load > 45", horizon=10, startup=0),
    )
    assert "caught 6 of 7 failures" in said
    assert "caught 6 of 7 failures" in out.with_suffix(".html").read_text("utf-8")

    model = load_model(out)
    assert model.manifest.columns.running == "load > 45"
    expected = evaluate(engine_for(model, history, Config()), history, "failure_risk")["alert"]
    for key in ("true", "false", "missed", "recall"):
        assert model.manifest.held_out[key] == expected[key]


@pytest.mark.parametrize(("high", "caught"), [((), 0), (range(20, 31), 1), (range(1, 101), 3)])
def test_every_trial_counts_the_same_failures_and_found_faults(high, caught):
    events = [
        event("repair", 30, fault_found=True),
        event("inspection", 50, fault_found=True),
        event("repair", 60),
        event("failure", 80, end=85.0),
        event("failure", 85.5),
    ]
    grades = graded(history_of(high=high, events=events))
    assert (grades.caught.sum(), grades.missed.sum()) == (caught, 4 - caught)


def test_each_mistake_is_listed_with_its_note():
    events = [event("failure", 100, note="seal"), event("failure", 150.5, note="trip")]
    high = [*range(5, 10), *range(48, 101), *range(148, 151)]
    found = graded(history_of(high=high, events=events, time=range(1, 200))).mistakes
    assert [(m.outcome, m.machine, m.time, m.note, m.lead) for m in found] == [
        ("false", "m", 7, None, None),
        ("early", "m", 50, "seal", 50),
        ("missed", "m", 150.5, "trip", 0.5),
    ]


@pytest.mark.parametrize("open_for", [10, 100, 300])
def test_a_blind_alarm_catches_what_its_windows_happen_to_cover(open_for):
    ends = np.cumsum(np.random.default_rng(0).integers(400, 1600, 20))
    high = (ends[:, None] - np.arange(open_for + 3)).ravel()
    history = history_of(high, events=[event("failure", t) for t in ends], time=range(ends[-1] + 1))
    lives, grader = lives_of(history), AlertGrader(history, Config(), TIME_BASE)
    (grades,) = grader.grade(lives, [([life.values[:, 0] for life in lives], RULE)], True)
    assert grades.time_in_alarm == pytest.approx(20 * open_for / ends[-1], rel=0.01)
    assert grades.blind.recall == pytest.approx(20 * max(open_for, 20) / ends[-1], rel=0.3)
    assert grades.blind.caught_by_luck < grades.caught.sum() == 20
