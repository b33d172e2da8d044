"""Fits the contenders for a history, grades each one's held-out alerts, and chooses among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.core.arrays import Floats, Singles
from edge.model.features import Features
from trainer.fit import augmentation as examples
from trainer.fit.candidates import Contender, Jury, threshold_name
from trainer.fit.dataset import Study
from trainer.fit.networks import Network, Plan, fit_network, fit_neuron, held_out, neuron
from trainer.fit.thresholds import Graded, Grader
from trainer.support.progress import Progress

_HIDDEN, _PENALTY = (32, 16), 0.05
_MOST_SAMPLES, _SAMPLES_PER_POSITIVE = 400_000, 100
_BLURS = (0.2, 2.0)  # whether a machine's baseline says much is left to held-out loss
_NEURON_FREEDOM, _NEURON_POSITIVES, _NEURON_OTHERS = 10.0, 3_000, 10_000
_SHORTLIST = 3
_LUCK = 2  # failures: a gain in average precision that so few could account for is not believed
_BATCH = 50_000


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    contender: Contender
    alerts: Graded


@dataclass(frozen=True, slots=True)
class Contest:
    chosen: Entry
    risk: Singles  # the chosen one's, held out, for every reading of every life
    entries: list[Entry]  # smallest first
    threshold: Entry  # on a raw signal, as a plant could set by itself
    single_neuron: Entry


def hold_contest(
    study: Study, jury: Jury, grader: Grader, guests: Sequence[Contender], rng: np.random.Generator
) -> Contest:
    """`guests` are MLPs fitted elsewhere, which compete with those fitted here."""
    features, settings = study.features, study.settings
    threshold, sensor, sign = _best_threshold(study, jury, grader)
    if features.corrector.contexts:
        sensor, sign = jury.ranked(jury.inputs[:, features.readings])[0]
    width, place = features.readings.stop, features.readings.start + sensor
    alone = jury.one_input(features.sensors[sensor], width, place, sign)
    contenders = [alone, _single_neuron(jury, alone, features, rng)]
    if settings.hidden != ():
        mlps = [*guests, *(_mlp(study, jury, blur, rng) for blur in _BLURS)]
        contenders.append(min(mlps, key=lambda contender: contender.loss))

    entries, progress = [], Progress("grading held-out alerts", len(contenders))
    risks = _every_risk(study, contenders)
    for contender, risk in zip(contenders, risks, strict=True):
        entries.append(Entry(contender, grader.tune(risk, jury.base_rate)))
        progress.advance()
    chosen = _choose(entries, grader, jury.failures) if settings.chooses_network else entries[-1]
    return Contest(chosen, risks[entries.index(chosen)], entries, threshold, entries[1])


def _choose(entries: Sequence[Entry], grader: Grader, failures: int) -> Entry:
    """The larger model must earn its place; and none may alert worse than one signal does."""
    alone, single, mlp = entries
    gap, smaller_gap = (1 - entry.contender.precision for entry in (mlp, single))
    liked = (mlp, single) if gap < smaller_gap * (1 - _LUCK / failures) else (single, mlp)
    bar = grader.loss(alone.alerts)
    return next((entry for entry in liked if grader.loss(entry.alerts) <= bar), alone)


def _mlp(study: Study, jury: Jury, blur: float, rng: np.random.Generator) -> Contender:
    rows, settings = study.examples, study.settings
    positives = int(jury.positive.sum())
    plan = Plan(
        settings.hidden or _HIDDEN,
        settings.activation or "relu",
        _PENALTY,
        min(_MOST_SAMPLES, _SAMPLES_PER_POSITIVE * positives),
        blur=np.full(study.features.count, blur),
    )
    positive, known, fold = rows.positive, rows.known, study.folds[rows.life]
    networks, progress = [], Progress("fitting risk", study.folds.max() + 1)
    for held in range(study.folds.max() + 1):
        seen, unseen = (np.flatnonzero(known & side) for side in (fold != held, fold == held))
        networks.append(fit_network(plan, study.trends, positive, seen, unseen, rng))
        progress.advance()
    return jury.judge(networks[0].name, networks)


def _single_neuron(
    jury: Jury, alone: Contender, features: Features, rng: np.random.Generator
) -> Contender:
    """A straight line through the readings and their trends: it is not shown the variances.

    With few failures its weights are noisy, so it is pulled half-way to the best one signal.
    """
    positives = jury.positive.sum()
    chance = np.where(
        jury.positive, _NEURON_POSITIVES / positives, _NEURON_OTHERS / (len(jury.fold) - positives)
    )
    drawn = rng.random(len(chance)) < chance
    straight = np.ones(features.readings.stop, np.float32)
    straight[features.variances] = 0
    free = [
        fit_neuron(
            jury.inputs[rows, : len(straight)] * straight, jury.positive[rows], _NEURON_FREEDOM
        )
        for rows in (drawn & (jury.fold != held) for held in range(len(alone.networks)))
    ]
    pull = _sharpness(jury, alone.networks) * alone.networks[0].layers[0][0][:, 0]
    trust = _sharpness(jury, free)
    pulled = [
        neuron((trust * weights[:, 0] + pull) / 2, trust * bias[0] / 2)
        for weights, bias in (network.layers[0] for network in free)
    ]
    return jury.judge("a single neuron", pulled)


def _sharpness(jury: Jury, networks: Sequence[Network]) -> float:
    """How many log odds a unit of these networks' held-out output is worth."""
    scores = held_out(networks, jury.inputs, jury.fold)[:, None].astype(np.float32)
    return max(float(fit_neuron(scores, jury.positive, 100).layers[0][0][0, 0]), 0.0)


def _best_threshold(study: Study, jury: Jury, grader: Grader) -> tuple[Entry, int, float]:
    """Also which sensor it is on, and which way."""
    features = study.features
    levels = _levels(features, study.judged_values)
    tried = []
    for sensor, sign in jury.ranked(np.nan_to_num(levels))[:_SHORTLIST]:
        contender = jury.judge_scores("", np.nan_to_num(sign * levels[:, sensor]))
        parts = (
            sign * _levels(features, life.values[start : start + _BATCH, study.order])[:, sensor]
            for life in study.lives
            for start in range(0, len(life.time), _BATCH)
        )
        risk = np.concatenate([contender.calibration(part).astype(np.float32) for part in parts])
        alerts = grader.tune(risk, jury.base_rate)
        raw = study.judged_values[:, features.corrector.contexts + sensor]
        raised = (contender.risk >= alerts.rule.raise_at) & ~np.isnan(raw)
        name = threshold_name(features.sensors[sensor], sign, raw[raised])
        tried.append((Entry(replace(contender, name=name), alerts), sensor, sign))
    return min(tried, key=lambda each: grader.loss(each[0].alerts))


def _levels(features: Features, values: Floats) -> Floats:
    """The sensors as they read, with no regard to context or history; NaN while stopped."""
    levels = features.scaler.standardise(values)[features.corrector.contexts :].clip(-100, 100)
    return np.where(features.scaler.stopped(values), np.nan, levels).T


def _every_risk(study: Study, contenders: Sequence[Contender]) -> list[Singles]:
    total, done = sum(len(life.time) for life in study.lives), 0
    risks = [np.empty(total, np.float32) for _ in contenders]
    progress = Progress("scoring held-out lives", total)
    for life, fold in zip(study.lives, study.folds, strict=True):
        copy = examples.as_it_was(life, study.horizon)
        for _, batch in examples.run(study.blind[fold], life, study.order, copy):
            inputs, rows = study.scaling(batch), slice(done, done + len(batch))
            for contender, risk in zip(contenders, risks, strict=True):
                risk[rows] = contender.calibration(contender.networks[fold](inputs))
            done = rows.stop
            progress.advance(len(batch))
    return risks
