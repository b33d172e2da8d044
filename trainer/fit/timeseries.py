"""Fits a model of machines over time: the candidates, an alert rule for each, and the choice."""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from edge.config.config import Config
from edge.config.monitoring import Alerts
from edge.core.arrays import Floats, Singles
from edge.core.hysteresis import AlarmRule
from edge.model.features import Features
from edge.model.inference import Model
from edge.model.manifest import Manifest
from edge.scorecard.scorecard import precision, recall
from trainer.backtest.replay import running_only
from trainer.fit.augmentation import exact_copy, feature_batches
from trainer.fit.candidates import Candidate, GradedCandidate, Selection, ValidationSet
from trainer.fit.dataset import Dataset
from trainer.fit.even_spacing import evenly_spaced
from trainer.fit.fingerprint import fingerprint_of
from trainer.fit.fitted_model import ReferenceModel, RemainingLifeModel, export
from trainer.fit.grading import AlertGrader, AlertGrades
from trainer.fit.networks import Hyperparameters, Network, fit_neuron, held_out, neuron
from trainer.fit.remaining_life import fit_remaining_life
from trainer.fit.settings import MISS_COST, Settings
from trainer.fit.thresholds import ThresholdSearch, cost_of_always_on, threshold_name
from trainer.history.history import History
from trainer.support.progress import Progress

_HIDDEN, _PENALTY = (32, 16), 0.05
_MOST_SAMPLES, _SAMPLES_PER_POSITIVE = 400_000, 100
_INPUT_NOISES = (0.2, 2.0)  # whether a machine's baseline says much is left to held-out loss
_NEURON_POSITIVES, _NEURON_OTHERS = 3_000, 10_000
_SHORTLIST = 3
_LUCK = 2  # failures: a gain in average precision that so few could account for is not believed
_BATCH = 50_000
_OTHER_THRESHOLDS = (-3, -1.5, 1.5, 3)  # in log odds from the chosen one
_ONE_SIGNAL, _NEURON, _MLP = 1, 2, 3  # places among the candidates, after the plain threshold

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
    # The model at a few thresholds, the lowest first. Its own row is `selection.chosen`; each
    # other is what `raise_at = threshold` under `[alerts]` in the config gives.
    trade_offs: list[GradedCandidate]

    @property
    def why_useless(self) -> str | None:
        """What is wrong with the best rule within the allowed time in alarm, if even that is of
        no use at this horizon."""
        alerts, dataset = self.alerts, self.dataset
        if alerts.blind is None or len(alerts.leads) <= alerts.blind.caught_by_luck:
            return "cannot be told from luck"
        # At the usual cost of a miss, since a high enough one makes any miss the dearer.
        if alerts.costs(MISS_COST).sum() > cost_of_always_on(dataset.lives, dataset.horizon):
            return "costs more than an alarm that is always on"
        return None


class TunedCandidate(NamedTuple):
    candidate: Candidate
    risks: list[Singles]  # held out, for every reading, by life
    rule: AlarmRule
    loss: float  # of that rule, in the threshold search


def fit_series(history: History, settings: Settings, config: Config | None = None) -> SeriesFit:
    """If `config` has a rule for running, only the rows that it admits are learned from."""
    rng, config = np.random.default_rng(settings.seed), config or Config()
    assert settings.horizon
    history = evenly_spaced(history, settings.horizon.amount)
    dataset = Dataset(running_only(history, config) if config.running else history, settings, rng)
    log.info("validating in %d folds, by %s", dataset.folds.max() + 1, dataset.split_by)
    validation, intervals, extra_mlps = dataset.validation, None, []
    if remaining := fit_remaining_life(dataset, rng):
        networks = remaining.networks
        outputs = held_out(networks, validation.inputs, validation.fold)
        intervals = remaining.interval(outputs, dataset.validation_rows.inputs[:, remaining.age])
        # Where wear is gradual, the time left teaches more about risk than a yes or a no does.
        extra_mlps.append(validation.validate_scores(networks[0].name, outputs, networks))
    tuned, place = _select_model(dataset, extra_mlps, rng)

    grader = AlertGrader(history, config, dataset.time_base)
    others = _other_rules(tuned[place].rule, dataset.time_base.wall)
    trials = [*tuned, *(tuned[place]._replace(rule=rule) for rule in others)]
    grades = grader.grade(dataset.lives, [(t.risks, t.rule) for t in trials], with_blind=True)
    rows = [_graded(t.candidate, t.rule, g, settings) for t, g in zip(trials, grades, strict=True)]
    candidates, at_other_levels = rows[: len(tuned)], rows[len(tuned) :]
    selection = Selection(validation, dataset.split_by, candidates, rows[_NEURON], rows[place])
    trade_offs = sorted([rows[place], *at_other_levels], key=lambda row: row.threshold)

    chosen, alerts, width = tuned[place].candidate, grades[place], dataset.features.width
    fitted = ReferenceModel(width, chosen.networks, chosen.calibration, dataset.scaling, remaining)
    model = Model(export(fitted, dataset.examples.inputs, _manifest(dataset, tuned[place], alerts)))
    risks = tuned[place].risks
    return SeriesFit(
        model, dataset, selection, grader, risks, alerts, remaining, intervals, trade_offs
    )


def _graded(
    candidate: Candidate, rule: AlarmRule, alerts: AlertGrades, settings: Settings
) -> GradedCandidate:
    costs = alerts.costs(settings.miss_cost)
    return GradedCandidate(
        candidate,
        rule.raise_at,
        true=alerts.counts["true"],
        early=alerts.counts["early"],
        false=alerts.counts["false"],
        caught=int(alerts.caught.sum()),
        missed=int(alerts.missed.sum()),
        cost=float(costs.sum()),
        costs=costs,
        time_in_alarm=alerts.time_in_alarm,
        lead=statistics.median(alerts.leads) if alerts.leads else None,
        blind=alerts.blind,
    )


def _other_rules(rule: AlarmRule, wall: bool) -> list[AlarmRule]:
    """What a few other values of `alerts.raise_at` make of the rule, each short to write down."""
    risks = expit(logit(min(rule.raise_at, 0.995)) + np.array(_OTHER_THRESHOLDS)).tolist()
    levels = {round(risk, 1 - math.floor(math.log10(min(risk, 1 - risk)))) for risk in risks}
    return [Alerts(raise_at=level).rule(rule, wall) for level in levels - {rule.raise_at}]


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
            "time_in_alarm": alerts.time_in_alarm,
            "median_lead": lead,
            "average_precision": chosen.candidate.average_precision,
        },
        fingerprint=fingerprint_of(history),
    )


def _select_model(
    dataset: Dataset, extra_mlps: Sequence[Candidate], rng: np.random.Generator
) -> tuple[list[TunedCandidate], int]:
    """A plain threshold, a neuron on one signal, a single neuron and, if allowed, the best MLP;
    and the place of the one that is chosen."""
    features, settings, validation = dataset.features, dataset.settings, dataset.validation
    search = dataset.threshold_search(dataset.lives)
    threshold, sensor, sign = _best_threshold(dataset, search)
    if features.corrector.contexts:
        sensor, sign = validation.ranked(validation.inputs[:, features.readings])[0]
    width, place = features.readings.stop, features.readings.start + sensor
    alone = validation.one_input(features.sensors[sensor], width, place, sign)
    candidates = [alone, _single_neuron(validation, alone, features, rng)]
    if settings.hidden != ():
        mlps = [*extra_mlps, *(_mlp(dataset, noise, rng) for noise in _INPUT_NOISES)]
        candidates.append(min(mlps, key=lambda candidate: candidate.log_loss))

    tuned, progress = [threshold], Progress("choosing thresholds", len(candidates))
    for each, risks in zip(candidates, _held_out_risks(dataset, candidates), strict=True):
        tuned.append(TunedCandidate(each, risks, *search.best_rule(risks, validation.base_rate)))
        progress.advance()
    if not settings.chooses_network:
        return tuned, len(tuned) - 1
    return tuned, _choose(tuned, validation.failures)


def _choose(tuned: Sequence[TunedCandidate], failures: int) -> int:
    """The MLP must be clearly better than the neuron; and none may alert worse than one signal."""
    gap, neurons_gap = (1 - tuned[n].candidate.average_precision for n in (_MLP, _NEURON))
    preferred = (_MLP, _NEURON) if gap < neurons_gap * (1 - _LUCK / failures) else (_NEURON, _MLP)
    return next((n for n in preferred if tuned[n].loss <= tuned[_ONE_SIGNAL].loss), _ONE_SIGNAL)


def _mlp(dataset: Dataset, input_noise: float, rng: np.random.Generator) -> Candidate:
    rows, settings = dataset.examples, dataset.settings
    params = Hyperparameters(
        settings.hidden or _HIDDEN,
        settings.activation or "relu",
        _PENALTY,
        min(_MOST_SAMPLES, _SAMPLES_PER_POSITIVE * int(dataset.validation.positive.sum())),
        input_noise=np.full(dataset.features.count, input_noise),
    )
    networks = dataset.fit_folds("risk", params, rows.positive, rows.known, rng)
    return dataset.validation.validate(networks[0].name, networks)


def _single_neuron(
    validation: ValidationSet, alone: Candidate, features: Features, rng: np.random.Generator
) -> Candidate:
    """Logistic regression on the readings and their trends, without the variances.

    With few failures its weights are noisy, so it is shrunk half-way to the best one signal.
    """
    positive, fold = validation.positive, validation.fold
    chances = _NEURON_POSITIVES / positive.sum(), _NEURON_OTHERS / (~positive).sum()
    drawn = rng.random(len(positive)) < np.where(positive, *chances)
    mask = np.ones(features.readings.stop, np.float32)
    mask[features.variances] = 0
    fitted = [
        fit_neuron(validation.inputs[rows, : len(mask)] * mask, positive[rows])
        for rows in (drawn & (fold != held) for held in range(len(alone.networks)))
    ]
    prior = _log_odds_per_unit(validation, alone.networks) * alone.networks[0].layers[0][0][:, 0]
    scale = _log_odds_per_unit(validation, fitted)
    shrunk = [
        neuron((scale * weights[:, 0] + prior) / 2, scale * bias[0] / 2)
        for weights, bias in (network.layers[0] for network in fitted)
    ]
    return validation.validate("a single neuron", shrunk)


def _log_odds_per_unit(validation: ValidationSet, networks: Sequence[Network]) -> float:
    """Of these networks' held-out output."""
    scores = held_out(networks, validation.inputs, validation.fold)[:, None].astype(np.float32)
    return max(float(fit_neuron(scores, validation.positive, 0.01).layers[0][0][0, 0]), 0.0)


def _best_threshold(dataset: Dataset, search: ThresholdSearch) -> tuple[TunedCandidate, int, float]:
    """On one raw sensor, as a plant could set by itself. Also which sensor, and which way."""
    validation, features, tried = dataset.validation, dataset.features, []
    levels = _raw_levels(features, dataset.validation_values)
    for sensor, sign in validation.ranked(np.nan_to_num(levels))[:_SHORTLIST]:
        candidate = validation.validate_scores("", np.nan_to_num(sign * levels[:, sensor]))
        risks = []
        for life in dataset.lives:
            parts = np.array_split(life.values, len(life.time) // _BATCH + 1)
            scores = (sign * _raw_levels(features, p[:, dataset.order])[:, sensor] for p in parts)
            risks.append(np.concatenate([*map(candidate.calibration, scores)], dtype=np.float32))
        rule, loss = search.best_rule(risks, validation.base_rate)
        raw = dataset.validation_values[:, features.corrector.contexts + sensor]
        raised = (candidate.risk >= rule.raise_at) & ~np.isnan(raw)
        name = threshold_name(features.sensors[sensor], sign, raw[raised])
        tuned = TunedCandidate(replace(candidate, name=name), risks, rule, loss)
        tried.append((tuned, sensor, sign))
    return min(tried, key=lambda each: each[0].loss)


def _raw_levels(features: Features, values: Floats) -> Floats:
    """The sensors as they read, with no regard to context or history; NaN while stopped."""
    levels = features.scaler.standardise(values)[features.corrector.contexts :].clip(-100, 100)
    return np.where(features.scaler.stopped(values), np.nan, levels).T


def _held_out_risks(dataset: Dataset, candidates: Sequence[Candidate]) -> list[list[Singles]]:
    """By candidate and life: each reading's risk, from the fold that never saw it."""
    risks = [[np.empty(len(life.time), np.float32) for life in dataset.lives] for _ in candidates]
    progress = Progress("scoring held-out lives", sum(map(len, risks[0])))
    for number, (life, fold) in enumerate(zip(dataset.lives, dataset.folds, strict=True)):
        features, copy = dataset.fold_features[fold], exact_copy(life, dataset.horizon)
        for rows, batch in feature_batches(features, life, dataset.order, copy):
            inputs = dataset.scaling(batch)
            for candidate, by_life in zip(candidates, risks, strict=True):
                by_life[number][rows] = candidate.calibration(candidate.networks[fold](inputs))
            progress.advance(len(batch))
    return risks
