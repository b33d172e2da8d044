"""The report's results and charts for a model of independent rows."""

import numpy as np
from sklearn.metrics import log_loss

from edge.core.arrays import Floats
from edge.model.tabular_features import clip_and_fill
from trainer.fit.networks import held_out
from trainer.fit.tabular import TableFit
from trainer.report.charts import Chart, decision_map, loss_charts
from trainer.report.summary import TrainingResults

_ROWS = 1000
_SHUFFLED_ROWS = 10_000


def results_of(fit: TableFit, miss_cost: float) -> TrainingResults:
    validation, largest = fit.selection.validation, fit.selection.graded[-1].candidate
    importance, total = _importance(fit), validation.weight.sum()
    charts = loss_charts(f"risk, by {largest.name}", "cross-entropy", largest.networks)
    return TrainingResults(
        selection=fit.selection,
        failures=round(float(validation.weight @ validation.positive)),
        exposure=total / _ROWS,
        per=f"{_ROWS:,} rows",
        importance=importance,
        charts=charts + _decision_map(fit, list(importance)),
        facts={
            "Data": f"{total:,.0f} independent rows",
            "Columns": ", ".join(fit.model.manifest.features.signals),
            "Alert": f"at a risk of {fit.model.manifest.threshold:.1%} or more; chosen for a miss "
            f"costing {miss_cost:g} false alerts",
        },
    )


def _importance(fit: TableFit) -> dict[str, float]:
    """Permutation importance: each column's share of the rise in held-out loss when shuffled."""
    validation, candidate = fit.selection.validation, fit.selection.chosen.candidate
    spec = fit.model.manifest.features
    rows = slice(None, None, len(validation.fold) // _SHUFFLED_ROWS + 1)
    values = clip_and_fill(fit.cases.values[rows], spec.inputs)
    positive, weight = validation.positive[rows], validation.weight[rows]
    shuffled = np.random.default_rng(0).permutation(values)

    def loss(column: str | None) -> float:
        mixed = np.where([item.column == column for item in spec.inputs], shuffled, values)
        scores = held_out(candidate.networks, spec.features(mixed), validation.fold[rows])
        risk = candidate.calibration(scores)
        return float(log_loss(positive, risk, sample_weight=weight, labels=[False, True]))

    harm = np.maximum(np.array([loss(name) for name in spec.signals]) - loss(None), 1e-12)
    return {spec.signals[n]: float(harm[n] / harm.sum()) for n in np.argsort(-harm)}


def _decision_map(fit: TableFit, strongest: list[str]) -> list[Chart]:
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
    positive = fit.selection.validation.positive
    return [decision_map(names, values[:, pair], positive, risk_at, caption)]
