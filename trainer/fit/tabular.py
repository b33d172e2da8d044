"""Fits a model of independent rows, from cases to the checked file."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.errors import UserError
from edge.model.inference import TableModel
from edge.model.manifest import TableManifest
from edge.model.tabular_features import TabularSpec, clip_and_fill
from trainer.fit.candidates import Contender, Jury, threshold_name
from trainer.fit.folds import require_failures
from trainer.fit.leakage import MOST_CODES, refuse_leaks
from trainer.fit.levels import cheapest, levels_for
from trainer.fit.networks import Network, Plan, fit_network, fit_neuron
from trainer.fit.onnx_export import export
from trainer.fit.reference_model import Fitted
from trainer.fit.settings import FOLDS, MIN_FAILURES, Settings
from trainer.fit.tabular_inputs import Cases
from trainer.fit.tree_splits import find_cuts
from trainer.support.progress import Progress

_HIDDEN, _PENALTY, _RATE, _SAMPLES = (64, 32), 0.05, 0.01, 200_000
_NEURON_FREEDOM = 10.0
_STEEPNESS = 50.0  # of new models: a cut turns over within hundredths of a standard deviation
_MOST_OF_A_KIND = 100_000
_MOST_GROUPS = 2000

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Ruling:
    contender: Contender
    threshold: float
    loss: float

    @property
    def flagged(self) -> Flags:
        return self.contender.risk >= self.threshold


@dataclass(frozen=True, slots=True)
class TableFit:
    model: TableModel
    cases: Cases
    jury: Jury
    split_by: str
    chosen: Ruling
    rulings: list[Ruling]  # a plain threshold, a single neuron, and the MLP if there is one


def fit_table(cases: Cases, settings: Settings) -> TableFit:
    rng = np.random.default_rng(settings.seed)
    cases, weight = _labelled(cases, rng)
    refuse_leaks(cases)
    positive, values = cases.labels == 1, clip_and_fill(cases.values, cases.inputs)
    fold, group, split_by = _deal(cases, rng)
    folds = range(fold.max() + 1)
    log.info("validating in %d folds, by %s", len(folds), split_by)

    # Each fold has cuts of its own, so that none was placed with the rows that judge it.
    spec, reads = (
        TabularSpec(cases.inputs, [], _STEEPNESS),
        [np.arange(len(cases.inputs)) for _ in folds],
    )
    if settings.hidden != () and settings.activation != "identity":
        progress = Progress("finding thresholds", len(folds))
        for held in folds:
            cuts = find_cuts(values[fold != held], cases.inputs, positive[fold != held], rng)
            reads[held] = np.append(reads[held], spec.width + np.arange(len(cuts)))
            spec.cuts.extend(cuts)
            progress.advance()
    inputs = spec.features(values)
    jury, plain = Jury(inputs, positive, weight, fold, group), inputs[:, : len(cases.inputs)]

    place, sign = jury.ranked(plain)[0]
    name = cases.inputs[place].column
    neurons = [fit_neuron(plain[fold != k], positive[fold != k], _NEURON_FREEDOM) for k in folds]
    contenders = [
        jury.one_input(name, len(cases.inputs), place, sign),
        jury.judge("a single neuron", neurons),
    ]
    if settings.hidden != ():
        contenders.append(_mlp(jury, reads, settings, rng))
    rulings = [_rule(contender, jury, settings.miss_cost) for contender in contenders]
    chosen = rulings[-1]
    if settings.chooses_network:
        chosen = min(rulings, key=lambda r: (r.loss, r.contender.loss))

    manifest = TableManifest(
        threshold=chosen.threshold,
        features=spec,
        network=chosen.contender.name,
        held_out={"average_precision": chosen.contender.precision},
    )
    fitted = Fitted(spec.width, chosen.contender.networks, chosen.contender.calibration)
    model = TableModel(export(fitted, inputs[:: len(inputs) // 5000 + 1], manifest), manifest)
    if chosen is not rulings[0] and cases.inputs[place].category is None:
        name = threshold_name(name, sign, values[rulings[0].flagged, place])
        rulings[0] = replace(rulings[0], contender=replace(contenders[0], name=name))
    return TableFit(model, cases, jury, split_by, chosen, rulings)


def _labelled(cases: Cases, rng: np.random.Generator) -> tuple[Cases, Floats]:
    """The rows to learn from, and how many each stands for."""
    failed, sound = (np.flatnonzero(cases.labels == label) for label in (1, 0))
    require_failures(len(failed), "rows labelled as failures")
    if len(sound) < MIN_FAILURES:
        raise UserError(f"only {len(sound)} rows are not failures; check --label-column")
    if unlabelled := len(cases.labels) - len(failed) - len(sound):
        log.warning("%d rows have no label, and are left out", unlabelled)
    kept = [rng.permutation(kind)[:_MOST_OF_A_KIND] for kind in (failed, sound)]
    weight = np.repeat([len(failed) / len(kept[0]), len(sound) / len(kept[1])], [*map(len, kept)])
    return cases.take(np.concatenate(kept)), weight


def _deal(cases: Cases, rng: np.random.Generator) -> tuple[Ints, Ints, str]:
    """Each row's fold and group. The rows come shuffled, failures first."""
    positive = cases.labels == 1
    if cases.machine is not None and len(np.unique(cases.machine[positive])) >= MIN_FAILURES:
        failures = np.bincount(cases.machine, positive)
        rank = np.argsort(np.argsort(-failures - rng.random(len(failures))))[cases.machine]
        return rank % min(FOLDS, int(np.count_nonzero(failures))), rank % _MOST_GROUPS, "machine"
    rows = _originals(cases.values)
    require_failures(distinct := len(np.unique(rows[positive])), "different rows of failures")
    return rows % min(FOLDS, distinct), rows % _MOST_GROUPS, "row"


def _originals(values: Floats) -> Ints:
    """Numbers the rows in order, a copy as its original, which must not be there to answer for it.

    Rows of a few codes each, as in a truth table, repeat by nature and are no copies.
    """
    values = np.nan_to_num(values, nan=np.inf)
    if all(len(np.unique(column)) <= MOST_CODES for column in values.T):
        return np.arange(len(values))
    _, first, kind = np.unique(values, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[kind.ravel()]


def _mlp(jury: Jury, reads: list[Ints], settings: Settings, rng: np.random.Generator) -> Contender:
    plan = Plan(
        settings.hidden or _HIDDEN, settings.activation or "relu", _PENALTY, _SAMPLES, _RATE
    )
    networks, progress = [], Progress("fitting risk", len(reads))
    for held, columns in enumerate(reads):
        seen, unseen = np.flatnonzero(jury.fold != held), np.flatnonzero(jury.fold == held)
        network = fit_network(plan, jury.inputs[:, columns], jury.positive, seen, unseen, rng)
        (weights, biases), *rest = network.layers
        wide = np.zeros((jury.inputs.shape[1], len(biases)), np.float32)
        wide[columns] = weights
        networks.append(Network([(wide, biases), *rest], network.activation, network.losses))
        progress.advance()
    return jury.judge(networks[0].name, networks)


def _rule(contender: Contender, jury: Jury, miss_cost: float) -> Ruling:
    levels = levels_for(jury.base_rate)
    price = jury.weight * np.where(jury.positive, miss_cost, 1)
    losses = [float(price @ ((contender.risk >= level) != jury.positive)) for level in levels]
    best = cheapest(levels, losses)[0]
    return Ruling(contender, float(levels[best]), losses[best])
