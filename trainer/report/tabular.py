"""The findings on a model of independent rows."""

import numpy as np

from edge.core.arrays import Floats
from edge.model.tabular_features import clip_and_fill
from trainer.fit import metrics as measures
from trainer.fit.networks import held_out
from trainer.fit.tabular import Ruling, TableFit
from trainer.report import curves
from trainer.report.chart import Chart
from trainer.report.results import Findings, Record

_ROWS = 1000
_SHUFFLED_ROWS = 10_000


def findings_of(fit: TableFit, miss_cost: float) -> Findings:
    records = {id(ruling): _record(ruling, fit, miss_cost) for ruling in fit.rulings}
    importance, largest, total = _importance(fit), fit.rulings[-1].contender, fit.jury.weight.sum()
    charts = curves.losses(f"risk, by {largest.name}", "cross-entropy", largest.networks)
    return Findings(
        model=fit.model.id,
        jury=fit.jury,
        split_by=fit.split_by,
        miss_cost=miss_cost,
        failures=round(float(fit.jury.weight @ fit.jury.positive)),
        chosen=records[id(fit.chosen)],
        threshold=records[id(fit.rulings[0])],
        single_neuron=records[id(fit.rulings[1])],
        records=list(records.values()),
        exposure=total / _ROWS,
        per=f"{_ROWS:,} rows",
        lead=None,
        importance=importance,
        charts=charts + _map(fit, list(importance)),
        timelines=[],
        facts={
            "Data": f"{total:,.0f} independent rows",
            "Columns": ", ".join(fit.model.manifest.features.signals),
            "Alert": f"at a risk of {fit.chosen.threshold:.1%} or more; chosen for a miss costing "
            f"{miss_cost:g} false alerts",
        },
        notes=[],
    )


def _record(ruling: Ruling, fit: TableFit, miss_cost: float) -> Record:
    flagged, positive, weight = ruling.flagged, fit.jury.positive, fit.jury.weight
    true, false, missed = flagged & positive, flagged & ~positive, ~flagged & positive
    costs = np.bincount(fit.jury.group, weight * (false + miss_cost * missed)).astype(float)
    caught, raised, lost = (round(float(weight @ rows)) for rows in (true, false, missed))
    return Record(ruling.contender, ruling.threshold, caught, raised, lost, costs)


def _importance(fit: TableFit) -> dict[str, float]:
    """Each column's share of what the held-out loss grows by when one column is shuffled."""
    jury, contender, spec = fit.jury, fit.chosen.contender, fit.model.manifest.features
    rows = slice(None, None, len(jury.fold) // _SHUFFLED_ROWS + 1)
    values = clip_and_fill(fit.cases.values[rows], spec.inputs)
    shuffled = np.random.default_rng(0).permutation(values)

    def loss(column: str | None) -> float:
        mixed = np.where([item.column == column for item in spec.inputs], shuffled, values)
        scores = held_out(contender.networks, spec.features(mixed), jury.fold[rows])
        odds = contender.calibration.log_odds(scores)
        return measures.log_loss(odds, jury.positive[rows], jury.weight[rows])

    harm = np.maximum(np.array([loss(name) for name in spec.signals]) - loss(None), 1e-12)
    return {spec.signals[n]: float(harm[n] / harm.sum()) for n in np.argsort(-harm)}


def _map(fit: TableFit, strongest: list[str]) -> list[Chart]:
    inputs = fit.cases.inputs
    numbers = {item.column: place for place, item in enumerate(inputs) if item.category is None}
    if len(names := [name for name in strongest if name in numbers][:2]) < 2:
        return []
    pair, values = [numbers[name] for name in names], clip_and_fill(fit.cases.values, inputs)

    def risk_at(points: Floats) -> Floats:
        imagined = np.tile(np.median(values, axis=0), (len(points), 1))
        imagined[:, pair] = points
        return fit.model.risk(imagined)

    caption = "The risk with every other column at its median. Dots are real rows."
    return [curves.decision_map(names, values[:, pair], fit.jury.positive, risk_at, caption)]
