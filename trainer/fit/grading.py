"""Grades held-out risks by playing them through the gateway's engine, with the history's events.

Every count of alerts that training reports comes from here, so it is counted as `evaluate` counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from edge.config.config import Config
from edge.core.alerts import FAILURE_RISK, Explanation
from edge.core.arrays import Ints, Singles
from edge.core.event_time import TimeBase
from edge.core.hysteresis import AlarmRule
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.engine.engine import Engine
from edge.engine.groups import Group
from edge.scorecard.alert_level import OUTCOMES, Episode, Grades
from edge.scorecard.scorecard import Counts, Scorecard
from trainer.backtest.replay import pipeline_of, play
from trainer.fit.folds import Life
from trainer.history.history import History

_NEVER = 1e300  # infinity would spoil a complex key


@dataclass(frozen=True, slots=True)
class AlertGrades:
    counts: Counts  # the scorecard's totals
    leads: list[float]  # one for each failure that was caught
    # The rest is by life.
    episodes: list[list[Episode]]
    outcomes: dict[str, Ints]


class AlertGrader:
    def __init__(self, history: History, config: Config, time_base: TimeBase) -> None:
        """`history` is whole, with its stops. `config` says when a machine runs."""
        self._history, self._time_base, self._group = history, time_base, Group([], 0)
        if config.running:
            self._group = pipeline_of(None, history, structs.replace(config, groups=())).groups[-1]

    def grade(
        self, lives: Sequence[Life], trials: Sequence[tuple[Sequence[Singles], AlarmRule]]
    ) -> list[AlertGrades]:
        """Each trial is a risk for every reading of every life, and the rule to alert by."""
        keys = np.concatenate([_keys(life.machine, life.clock_epoch, life.time) for life in lives])
        detectors = [_Playback(keys, np.concatenate(risks), rule) for risks, rule in trials]
        return self._play(lives, detectors, replace(self._group, horizon=self._time_base.horizon))

    def regrade(
        self, lives: Sequence[Life], trials: Sequence[Sequence[list[Episode]]], horizon: float
    ) -> list[AlertGrades]:
        """Grades episodes that were already raised, given by life, on just these parts of lives.

        An episode that is open when its part begins counts as raised then.
        """
        readings, detectors = self._history.readings, []
        keys = _keys(readings.machine, self._history.clock_epochs, readings.time)
        for by_life in trials:
            is_open = np.zeros(len(keys), np.float32)
            for life, episodes in zip(lives, by_life, strict=True):
                over = np.nextafter(life.end, _NEVER) if life.ending else _NEVER
                for episode in episodes:
                    cleared = over if episode.cleared is None else min(episode.cleared, over)
                    span = np.array([max(episode.raised, life.time[0]), cleared])
                    start, stop = np.searchsorted(keys, _keys(life.machine, life.clock_epoch, span))
                    is_open[start:stop] = 1
            detectors.append(_Playback(keys, is_open, AlarmRule(0.5, 0.5, 0, 0)))
        return self._play(lives, detectors, Group([], horizon))

    def _play(
        self, lives: Sequence[Life], detectors: Sequence[Detector], group: Group
    ) -> list[AlertGrades]:
        # The first keeps its id, and so its alerts get the ids that a gateway would give them.
        for number, detector in enumerate(detectors[1:], 1):
            detector.id = f"trial {number}"
        engine = Engine([replace(group, detectors=detectors)], self._time_base)
        for _ in play(engine, self._history, "grading held-out alerts"):
            pass
        return [_read_scorecard(engine.scorecard, detector.id, lives) for detector in detectors]


class _Playback(Detector):
    """Gives each row the score that was worked out for it beforehand; NaN if there is none."""

    id = kind = FAILURE_RISK
    graded, publishes = True, False
    state_width = 2

    def __init__(self, keys: Any, scores: Singles, rule: AlarmRule) -> None:
        self._keys, self._scores, self.rule = keys, scores, rule

    def score(self, batch: Batch, state: DetectorState) -> Evidence:
        keys = _keys(batch.rows.machine, batch.rows.clock_epoch, batch.rows.time)
        first, stop = np.searchsorted(self._keys, keys), np.searchsorted(self._keys, keys, "right")
        # Readings that share a stamp take its scores in turn, also from one batch to the next.
        last_stop, repeats = state.machine.T
        again = (stop == batch.segments.previous(stop, last_stop)).astype(float)
        batch.segments.store(stop, last_stop)
        place = first + batch.segments.accumulate(again.copy(), again, repeats).astype(int)
        scores = self._scores.take(place, mode="clip").astype(float)
        return Evidence(np.where(place < stop, scores, np.nan))

    def explain(self, batch: Batch, evidence: Evidence, rows: Ints) -> list[Explanation]:
        return [Explanation("", [])] * len(rows)


def _keys(machine: Ints | int, clock_epoch: Ints | int, time: Any) -> Any:
    """Complex numbers that sort as a history does: by machine, clock epoch and time."""
    return machine * 2.0**29 + clock_epoch + 1j * time


def _read_scorecard(scorecard: Scorecard, detector: str, lives: Sequence[Life]) -> AlertGrades:
    starts = np.array([_keys(life.machine, life.clock_epoch, life.time[0]) for life in lives])
    by_life = [Grades() for _ in lives]
    for machine in scorecard.episodes(detector):
        for verdict in (v for each in scorecard.grades(detector, machine) for v in each.verdicts):
            raised = _keys(machine, verdict.episode.clock_epoch, verdict.episode.raised)
            by_life[np.searchsorted(starts, raised, "right") - 1].verdicts.append(verdict)
    for life, grades in zip(lives, by_life, strict=True):
        if life.failed and all(verdict.lead is None for verdict in grades.verdicts):
            grades.missed.append(life.end)
    return AlertGrades(
        scorecard.totals(detector)["alert"],
        [v.lead for grades in by_life for v in grades.verdicts if v.lead is not None],
        [[e for v in grades.verdicts for e in (v.episode, *v.covered)] for grades in by_life],
        dict(zip(OUTCOMES, np.array([grades.counts() for grades in by_life]).T, strict=True)),
    )
