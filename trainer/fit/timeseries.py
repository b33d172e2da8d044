"""Fits a model of machines over time, from a history to the checked file."""

import logging
import statistics
from dataclasses import dataclass

import numpy as np

from edge.config.config import Config
from edge.core.arrays import Floats, Singles
from edge.model.inference import Model
from edge.model.manifest import Manifest
from edge.scorecard.scorecard import precision, recall
from trainer.backtest.running_filter import running_only
from trainer.fit.candidates import GradedCandidate, Selection
from trainer.fit.dataset import Dataset
from trainer.fit.fingerprint import fingerprint_of
from trainer.fit.grading import AlertGrader, AlertGrades
from trainer.fit.model_selection import TunedCandidate, select_model
from trainer.fit.networks import held_out
from trainer.fit.onnx_export import export
from trainer.fit.reference_model import ReferenceModel, RemainingLifeModel
from trainer.fit.remaining_life import fit_remaining_life
from trainer.fit.settings import Settings
from trainer.history.history import History

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class SeriesFit:
    model: Model
    dataset: Dataset
    selection: Selection
    grader: AlertGrader
    risks: list[Singles]  # the model's, held out, by life
    alerts: AlertGrades  # of those risks
    remaining: RemainingLifeModel | None
    intervals: Floats | None  # held-out remaining life by validation row: estimate, low and high


def fit_series(history: History, settings: Settings, config: Config | None = None) -> SeriesFit:
    """If `config` has a rule for running, only the rows that it admits are learned from."""
    rng, config = np.random.default_rng(settings.seed), config or Config()
    dataset = Dataset(running_only(history, config) if config.running else history, settings, rng)
    log.info("validating in %d folds, by %s", dataset.folds.max() + 1, dataset.split_by)
    validation, intervals, extra_mlps = dataset.validation, None, []
    if remaining := fit_remaining_life(dataset, rng):
        networks = remaining.networks
        outputs = held_out(networks, validation.inputs, validation.fold)
        intervals = remaining.interval(outputs, dataset.validation_rows.inputs[:, remaining.age])
        # Where wear is gradual, the time left teaches more about risk than a yes or a no does.
        extra_mlps.append(validation.validate_scores(networks[0].name, outputs, networks))
    tuned, place = select_model(dataset, extra_mlps, rng)

    grader = AlertGrader(history, config, dataset.time_base)
    grades = grader.grade(dataset.lives, [(each.risks, each.rule) for each in tuned])
    graded = [_graded(*pair, settings.miss_cost) for pair in zip(tuned, grades, strict=True)]
    selection = Selection(validation, dataset.split_by, graded, graded[2], graded[place])

    chosen, alerts, width = tuned[place].candidate, grades[place], dataset.features.width
    fitted = ReferenceModel(width, chosen.networks, chosen.calibration, dataset.scaling, remaining)
    model = Model(export(fitted, dataset.examples.inputs, _manifest(dataset, tuned[place], alerts)))
    risks = tuned[place].risks
    return SeriesFit(model, dataset, selection, grader, risks, alerts, remaining, intervals)


def _graded(tuned: TunedCandidate, alerts: AlertGrades, miss_cost: float) -> GradedCandidate:
    true, false, missed = (alerts.counts[outcome] for outcome in ("true", "false", "missed"))
    costs = alerts.outcomes["false"] + float(miss_cost) * alerts.outcomes["missed"]
    cost = false + miss_cost * missed
    return GradedCandidate(tuned.candidate, tuned.rule.raise_at, true, false, missed, cost, costs)


def _manifest(dataset: Dataset, chosen: TunedCandidate, alerts: AlertGrades) -> Manifest:
    history, clock = dataset.history, dataset.history.clock
    lead = statistics.median(alerts.leads) / clock.life_unit if alerts.leads else None
    return Manifest(
        columns=history.columns,
        units={name: unit for name, unit in history.units.items() if name in dataset.ranges},
        time_base=dataset.time_base,
        life_unit="h" if clock.wall else history.columns.time or "",
        max_life=dataset.max_life,
        rule=chosen.rule,
        features=dataset.features.spec,
        ranges=dataset.ranges,
        network=chosen.candidate.name,
        held_out={
            **alerts.counts,
            "precision": precision(alerts.counts),
            "recall": recall(alerts.counts),
            "median_lead": lead,
            "average_precision": chosen.candidate.average_precision,
        },
        fingerprint=fingerprint_of(history),
    )
