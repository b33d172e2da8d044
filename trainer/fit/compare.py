"""`train --compare`: the new model's alerts and the current one's, on data that neither saw."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from edge.config.config import Config
from edge.core.arrays import Floats, Ints
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.model.inference import MachineModel, machine_model
from edge.scorecard.alert_level import Episode
from edge.store.model_file import load
from trainer.backtest.replay import engine_for, play
from trainer.fit.fingerprint import Spans, find_seen
from trainer.fit.folds import Life, time_watched
from trainer.fit.grading import AlertGrades
from trainer.fit.settings import Settings
from trainer.fit.timeseries import SeriesFit
from trainer.history.history import History

_LEAST_WARNING = 0.1  # horizons: by the scorecard, no alert catches a failure in less


@dataclass(frozen=True, slots=True)
class CurrentModel:
    """The serving model, and the alerts that it raised on the history."""

    path: Path
    model: MachineModel
    config: Config
    kind: str
    episodes: dict[tuple[int, int], list[Episode]]  # by machine and clock epoch
    seen: Spans | None  # none if the model does not say
    lacking: list[str]  # its signals that the history does not have


@dataclass(frozen=True, slots=True)
class LifeOutcomes:
    """How one model's alerts did, life by life."""

    caught: Ints  # failures and found faults, like `missed`: both models have the same sum
    missed: Ints
    false: Ints
    leads: list[float]
    costs: Floats  # of false alerts, misses and time in alarm
    early: Ints
    time_in_alarm: float  # over all the lives


@dataclass(frozen=True, slots=True)
class Comparison:
    current: CurrentModel
    new_id: str
    settings: Settings
    lives: list[Life]  # as much of each as was unseen
    outcomes: dict[float, list[LifeOutcomes]]  # the current and the new, by each one's horizon


def load_current(path: Path, horizon: Duration) -> MachineModel:
    model = load(path, machine_model)
    if model.manifest.time_base.wall != horizon.wall:
        its, ours = ("a counter", "wall time")[:: 1 if horizon.wall else -1]
        raise UserError(
            f"cannot compare with {path}: its clock is {its}, and --horizon {horizon} means "
            f"{ours}; train on the same clock, or drop --compare"
        )
    return model


def run_current(path: Path, model: MachineModel, history: History, config: Config) -> CurrentModel:
    try:
        engine = engine_for(model, history, config)
    except UserError as error:
        raise UserError(f"cannot compare with {path}: {error}") from None
    detector = next(d for d in engine.groups.all[-1].detectors if d.model == model.id)
    for _ in play(engine, history, "running the current model"):
        pass
    episodes: dict[tuple[int, int], list[Episode]] = {}
    for machine, raised in engine.scorecard.episodes(detector.id).items():
        for episode in raised:
            episodes.setdefault((machine, episode.clock_epoch), []).append(episode)
    manifest = model.manifest
    seen = find_seen(manifest.fingerprint, history) if manifest.fingerprint else None
    lacking = [name for name in manifest.signals if name not in history.readings.signals]
    return CurrentModel(path, model, config, detector.kind, episodes, seen, lacking)


def compare(fit: SeriesFit, current: CurrentModel) -> Comparison:
    dataset = fit.dataset
    unseen = {
        number: part
        for number, life in enumerate(dataset.lives)
        if current.seen is not None and (part := _unseen(life, current.seen, dataset.horizon))
    }
    lives = list(unseen.values())
    outcomes = {}
    if lives:
        old = [current.episodes.get((life.machine, life.clock_epoch), []) for life in lives]
        new = _held_out_episodes(fit, current.config, list(unseen))
        for horizon in {dataset.horizon, current.model.manifest.time_base.horizon}:
            grades = fit.grader.regrade(lives, [old, new], horizon)
            outcomes[horizon] = [_outcomes(lives, each, dataset.settings) for each in grades]
    return Comparison(current, fit.model.id, dataset.settings, lives, outcomes)


def _unseen(life: Life, seen: Spans, horizon: float) -> Life | None:
    """What follows the last of its readings that the current model was trained on."""
    spans = seen.get((life.machine, life.clock_epoch), [])
    known_to = max((last for first, last in spans if first <= life.time[-1]), default=-np.inf)
    start = int(np.searchsorted(life.time, known_to, "right"))
    if start == len(life.time) or life.end - life.time[start] < _LEAST_WARNING * horizon:
        return None
    return replace(life, time=life.time[start:], values=life.values[start:])


def _held_out_episodes(fit: SeriesFit, config: Config, numbers: list[int]) -> list[list[Episode]]:
    """Of each of these lives. The model's own threshold was picked on them, and would flatter it,
    so each fold gets the one that the other folds pick."""
    dataset, rules = fit.dataset, {}
    for fold in np.unique(dataset.folds[numbers]):
        others = dataset.folds != fold
        search = dataset.threshold_search([*compress(dataset.lives, others)])
        rule, _ = search.best_rule([*compress(fit.risks, others)], dataset.validation.base_rate)
        rules[fold] = config.alerts.rule(rule, dataset.time_base.wall)
    distinct = list(dict.fromkeys(rules.values()))
    grades = fit.grader.grade(dataset.lives, [(fit.risks, rule) for rule in distinct])
    return [grades[distinct.index(rules[dataset.folds[n]])].episodes[n] for n in numbers]


def _outcomes(lives: list[Life], alerts: AlertGrades, settings: Settings) -> LifeOutcomes:
    false, costs = alerts.outcomes["false"], alerts.costs(settings.miss_cost)
    # Outside these parts of lives the alerts were played back as closed, so only they may count.
    in_alarm = sum(map(_time_open, lives, alerts.episodes, strict=True)) / (
        time_watched(lives) or 1
    )
    early = alerts.outcomes["early"]
    return LifeOutcomes(alerts.caught, alerts.missed, false, alerts.leads, costs, early, in_alarm)


def _time_open(life: Life, episodes: list[Episode]) -> float:
    last = float(life.time[-1])
    return sum((last if e.cleared is None else min(e.cleared, last)) - e.raised for e in episodes)
