from dataclasses import replace

import numpy as np
import pytest

from edge.core.clock import Duration
from edge.core.hysteresis import Alarm, AlarmRule
from edge.core.lives import LifeEnd
from edge.core.segments import Segments
from trainer.fit.folds import Life
from trainer.fit.settings import MONTH_S, Settings
from trainer.fit.thresholds import ThresholdSearch

DAY = 86_400.0


def tuned(**choices):
    """Five failures are announced loudly and five faintly, and each life has two faint scares."""
    time = np.arange(1, 721) * MONTH_S / 720
    lives = [Life(n, time, time, LifeEnd(time[-1], time[-1], True), []) for n in range(10)]
    risk = np.full((10, 720), 0.001, np.float32)
    risk[:, 100:110] = risk[:, 300:310] = risk[:, -20:] = 0.2
    risk[:5, -20:] = 0.9
    settings = replace(Settings(Duration(DAY, True)), **choices)
    search = ThresholdSearch(lives, DAY, settings)
    false, missed, *_ = search._errors(risk.ravel(), search.best_rule(risk, 0.01)[0])
    return len(lives) - missed, false


@pytest.mark.parametrize(
    ("choices", "caught_and_false"),
    [
        ({}, (10, 20)),
        ({"miss_cost": 2}, (5, 0)),
        ({"false_alerts_per_month": 2.1}, (10, 20)),
        ({"false_alerts_per_month": 1.9}, (5, 0)),
    ],
)
def test_the_threshold_follows_the_costs(choices, caught_and_false):
    assert tuned(**choices) == caught_and_false


def chosen_for(risk, horizon, **choices):
    """The threshold for ten lives of 720 readings that each have this risk."""
    time = np.arange(720.0)
    lives = [Life(n, time, time, LifeEnd(719, 719, True), []) for n in range(10)]
    search = ThresholdSearch(lives, horizon, Settings(Duration(horizon, False), **choices))
    return search.best_rule([risk.astype(np.float32)] * 10, 0.01)[0].raise_at


def test_time_in_alarm_is_paid_for_though_the_alert_is_not_false():
    risk = np.repeat([0.001, 0.7, 0.95], [500, 200, 20])
    assert 0.7 < chosen_for(risk, 10) <= 0.95


@pytest.mark.parametrize(
    ("open_for", "choices", "alerts"),
    [(230, {}, True), (250, {}, False), (250, {"max_time_in_alarm": 0.5}, True), (720, {}, False)],
)
def test_no_rule_is_open_for_longer_than_allowed(open_for, choices, alerts):
    risk = np.repeat([0.001, 0.999], [720 - open_for, open_for])
    assert (chosen_for(risk, 100, **choices) <= 0.999) == alerts


@pytest.mark.parametrize("seed", range(5))
def test_episodes_are_those_of_an_alarm_that_sees_every_row(seed, monkeypatch):
    monkeypatch.setattr("trainer.fit.thresholds._ROWS_PER_BLOCK", 333)
    rng, rule = np.random.default_rng(seed), AlarmRule(0.5, 0.25, seed, 6)
    time = np.cumsum(rng.integers(0, 4, 1000)).astype(float)
    levels = rng.choice([0, 0, 0.3, 0.9, np.nan], 3000)
    risk = np.repeat(levels, rng.integers(1, 12, 3000))[:3000].astype(np.float32)
    lives = [Life(n, time, time, None, []) for n in range(3)]
    episodes = ThresholdSearch(lives, 24, Settings(Duration(24, False))).episodes(risk, rule)
    alarm, times = Alarm(), np.tile(time, 3)
    alarm.grow(3)
    changes = alarm.advance(Segments(np.repeat(np.arange(3), 1000)), times, risk, rule)
    found = [episode for life in range(3) for episode in episodes[life]]
    assert [e.raised for e in found] == times[changes.raised].tolist()
    assert [e.cleared for e in found if e.cleared is not None] == times[changes.cleared].tolist()
