"""Fits a model of machines over time, from features to the checked file."""

import logging
import statistics
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats
from edge.model.inference import Model
from edge.model.manifest import Manifest
from edge.scorecard.scorecard import precision, recall
from trainer.fit import remaining_life as remaining
from trainer.fit.candidates import Jury
from trainer.fit.dataset import Study
from trainer.fit.fingerprint import fingerprint_of
from trainer.fit.model_selection import Contest, hold_contest
from trainer.fit.networks import Plan, held_out
from trainer.fit.onnx_export import export
from trainer.fit.reference_model import Fitted
from trainer.fit.remaining_life import Remaining
from trainer.fit.settings import Settings
from trainer.fit.thresholds import Grader
from trainer.history.history import History

_LIFE_HIDDEN, _LIFE_PENALTY, _LIFE_BLUR = (64, 32), 0.1, 0.1
_MOST_SAMPLES, _SAMPLES_PER_READING = 4_000_000, 100
_JOINED_FOR = np.log1p(1.5)  # horizons, as the age input has them
_TRIAL_ROWS = 5000

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class SeriesFit:
    model: Model
    fitted: Fitted
    study: Study
    jury: Jury
    grader: Grader
    contest: Contest
    life: Floats | None  # held out, for the jury's rows: estimate, low and high


def fit_series(history: History, settings: Settings) -> SeriesFit:
    rng = np.random.default_rng(settings.seed)
    study = Study(history, settings, rng)
    log.info("validating in %d folds, by %s", study.folds.max() + 1, study.split_by)
    jury, grader = study.jury(), Grader(study.lives, study.horizon, settings)
    left, life, guests = _fit_remaining(study, jury, rng), None, []
    if left:
        outputs = held_out(left.networks, jury.inputs, jury.fold)
        life = left.interval(outputs, study.judged.inputs[:, left.age])
        # Where wear is gradual, the time left teaches more about risk than a yes or a no does.
        guests.append(jury.judge_scores(left.networks[0].name, outputs, left.networks))
    contest = hold_contest(study, jury, grader, guests, rng)
    chosen, alerts = contest.chosen.contender, contest.chosen.alerts

    clock, counts = history.clock, alerts.counts
    lead = statistics.median(alerts.leads) / clock.life_unit if alerts.leads else None
    manifest = Manifest(
        columns=history.columns,
        units={name: unit for name, unit in history.units.items() if name in study.ranges},
        time_base=study.time_base,
        life_unit="h" if clock.wall else history.columns.time or "",
        max_life=study.max_life,
        rule=alerts.rule,
        features=study.features.spec,
        ranges=study.ranges,
        network=chosen.name,
        held_out={
            **counts,
            "precision": precision(counts),
            "recall": recall(counts),
            "median_lead": lead,
            "average_precision": chosen.precision,
        },
        fingerprint=fingerprint_of(history),
    )
    fitted = Fitted(study.features.width, chosen.networks, chosen.calibration, study.scaling, left)
    trial = study.examples.inputs[:: len(study.examples) // _TRIAL_ROWS + 1]
    model = Model(export(fitted, trial, manifest))
    return SeriesFit(model, fitted, study, jury, grader, contest, life)


def _fit_remaining(study: Study, jury: Jury, rng: np.random.Generator) -> Remaining | None:
    judged, rows, settings, cap = study.judged, study.examples, study.settings, study.cap
    below = judged.failed & (judged.left < cap)
    failed = np.unique(judged.life[below])
    if len(failed) < remaining.MIN_FAILURES or len(np.unique(study.folds[failed])) < 2:
        log.info("remaining life is left out: it needs %d failures", remaining.MIN_FAILURES)
        return None
    # Readings closer than a thirtieth of a horizon say little more than their neighbours.
    readings = min(int(below.sum()), round(30 * cap * len(failed)))
    plan = Plan(
        _LIFE_HIDDEN if settings.hidden is None else settings.hidden,
        settings.activation or "relu",
        _LIFE_PENALTY,
        min(_MOST_SAMPLES, _SAMPLES_PER_READING * readings),
        blur=np.full(study.features.count, _LIFE_BLUR),
    )
    networks = remaining.fit_life_networks(plan, study.trends, rows, study.folds, cap, rng)
    age = study.features.age
    young = np.flatnonzero(rows.joined & (rows.inputs[:, age] < _JOINED_FOR))[::5]
    errors = [
        remaining.error_table(networks, study.trends[young], rows.take(young), study.folds, cap),
        remaining.error_table(networks, jury.inputs, judged, study.folds, cap),
    ]
    return Remaining(
        networks, np.hstack(errors), age, study.max_life / study.history.clock.life_unit
    )
