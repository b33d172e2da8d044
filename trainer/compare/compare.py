"""`train --compare`: the new model's alerts and the current one's, on data that neither saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from edge.config.config import Config
from edge.core.arrays import Flags, Ints
from edge.core.clock import Duration
from edge.core.errors import UserError
from edge.model.inference import MachineModel, machine_model
from edge.scorecard.alert_level import OUTCOMES, Episode
from edge.store.model_file import load
from trainer.backtest.replay import engine_for, play, signals_of
from trainer.fit.fingerprint import Spans, find_seen
from trainer.fit.folds import Life
from trainer.fit.settings import Settings
from trainer.fit.thresholds import Grader, grade_life
from trainer.fit.timeseries import SeriesFit
from trainer.history.history import History

_TRUE, _FALSE = map(OUTCOMES.index, ("true", "false"))
_LEAST_WARNING = 0.1  # horizons: by the scorecard, no alert catches a failure in less


@dataclass(frozen=True, slots=True)
class Current:
    """The serving model, and what it made of the history."""

    path: Path
    model: MachineModel
    config: Config
    kind: str
    episodes: dict[tuple[int, int], list[Episode]]  # by machine and clock epoch
    seen: Spans | None  # none if the model does not say
    lacking: list[str]  # signals


@dataclass(frozen=True, slots=True)
class Side:
    """How one model's alerts fared, life by life."""

    caught: Flags
    missed: Flags
    false: Ints
    leads: list[float]


@dataclass(frozen=True, slots=True)
class Comparison:
    current: Current
    new_id: str
    settings: Settings
    lives: list[Life]  # as much of each as was unseen
    sides: dict[float, tuple[Side, Side]]  # the current and the new, by each one's horizon


def load_current(path: Path, horizon: Duration) -> MachineModel:
    model = load(path, machine_model)
    if model.manifest.time_base.wall != horizon.wall:
        its, ours = ("a counter", "wall time")[:: 1 if horizon.wall else -1]
        raise UserError(
            f"cannot compare with {path}: its clock is {its}, and --horizon {horizon} means "
            f"{ours}; train on the same clock, or drop --compare"
        )
    return model


def run_current(path: Path, model: MachineModel, history: History, config: Config) -> Current:
    try:
        engine = engine_for(model, history, config)
    except UserError as error:
        raise UserError(f"cannot compare with {path}: {error}") from None
    kind = next(d.kind for d in engine.groups.all[-1].detectors if d.model == model.id)
    for _ in play(engine, history, "running the current model"):
        pass
    episodes: dict[tuple[int, int], list[Episode]] = {}
    for machine, raised in engine.scorecard.episodes(kind).items():
        for episode in raised:
            episodes.setdefault((machine, episode.clock_epoch), []).append(episode)
    manifest = model.manifest
    seen = find_seen(manifest.fingerprint, history) if manifest.fingerprint else None
    lacking = [name for name in signals_of(model) if name not in history.readings.signals]
    return Current(path, model, config, kind, episodes, seen, lacking)


def compare(fit: SeriesFit, current: Current) -> Comparison:
    study = fit.study
    unseen = {
        number: part
        for number, life in enumerate(study.lives)
        if current.seen is not None and (part := _unseen(life, current.seen, study.horizon))
    }
    lives = list(unseen.values())
    old = [current.episodes.get((life.machine, life.clock_epoch), []) for life in lives]
    held_out = _held_out_episodes(fit, current.config) if lives else {}
    new = [held_out.get(number, []) for number in unseen]
    sides = {
        horizon: (_side(lives, old, horizon), _side(lives, new, horizon))
        for horizon in (study.horizon, current.model.manifest.time_base.horizon)
    }
    return Comparison(current, fit.model.id, study.settings, lives, sides)


def _unseen(life: Life, seen: Spans, horizon: float) -> Life | None:
    """What follows the last of its readings that the current model was trained on."""
    spans = seen.get((life.machine, life.clock_epoch), [])
    known_to = max((last for first, last in spans if first <= life.time[-1]), default=-np.inf)
    start = int(np.searchsorted(life.time, known_to, "right"))
    if start == len(life.time) or life.end - life.time[start] < _LEAST_WARNING * horizon:
        return None
    return replace(life, time=life.time[start:], values=life.values[start:])


def _held_out_episodes(fit: SeriesFit, config: Config) -> dict[int, list[Episode]]:
    """By life. The model's own threshold was picked on these lives, and would flatter it, so each
    fold gets the one that the other folds pick."""
    study, risk, episodes = fit.study, fit.contest.risk, dict[int, list[Episode]]()
    fold_of_row = np.repeat(study.folds, np.diff(fit.grader.starts))
    for fold in np.unique(study.folds):
        others = Grader(
            [*compress(study.lives, study.folds != fold)], study.horizon, study.settings
        )
        rule = others.tune(risk[fold_of_row != fold], fit.jury.base_rate).rule
        rule = config.alerts.rule(rule, fit.model.manifest.time_base.wall)
        raised = fit.grader.grade(risk, rule).episodes
        episodes |= {life: raised[life] for life in raised if study.folds[life] == fold}
    return episodes


def _side(lives: Sequence[Life], episodes: Sequence[list[Episode]], horizon: float) -> Side:
    grades = [
        grade_life(life, _within(life, raised), horizon)
        for life, raised in zip(lives, episodes, strict=True)
    ]
    counts = np.array([each.counts() for each in grades], np.int64).reshape(-1, len(OUTCOMES))
    # A fault found in time was a failure to come, so it is a miss for a model that kept quiet.
    faulty = np.array([life.faulty for life in lives], bool)
    caught = faulty & (counts[:, _TRUE] > 0)
    leads = [v.lead for each in grades for v in each.verdicts if v.lead is not None]
    return Side(caught, faulty & ~caught, counts[:, _FALSE], leads)


def _within(life: Life, episodes: list[Episode]) -> list[Episode]:
    """An alert that is open when the unseen part begins counts as raised then."""
    start = float(life.time[0])
    return [
        Episode("", life.clock_epoch, max(episode.raised, start), episode.cleared)
        for episode in episodes
        if life.life_start < episode.raised <= life.end
        and (episode.cleared is None or episode.cleared > start)
    ]
