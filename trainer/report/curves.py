"""The charts that every model has."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.metrics import precision_recall_curve

from edge.core.arrays import Flags, Floats
from trainer.fit import metrics
from trainer.fit.candidates import Selection
from trainer.fit.networks import Network
from trainer.report.chart import Axis, Chart

_CELLS = 30


def precision_recall(selection: Selection) -> Chart:
    validation, chosen = selection.validation, selection.chosen
    chart = Chart(
        "Precision and recall",
        "Of single readings or rows, as the threshold falls. Higher is better; guessing gives "
        f"a precision of {validation.base_rate:.1%}.",
        Axis("recall", 0, 1),
        Axis("precision", 0, 1),
    )
    rivals = {"second": selection.plain_threshold, "third": selection.single_neuron}
    shown = {style: graded for style, graded in rivals.items() if graded is not chosen}
    for style, graded in (shown | {"first": chosen}).items():
        *curve, level = precision_recall_curve(
            validation.positive, graded.candidate.risk, sample_weight=validation.weight
        )
        precision, recall = (values[-2::-1] for values in curve)  # from the highest level down
        steps = np.unique(recall, return_index=True)[1]
        chart.line(recall[steps], precision[steps], style, graded.candidate.name)
    at = np.flatnonzero(level[::-1] >= chosen.threshold)[-1:]
    chart.dots(recall[at], precision[at], "first large", "its threshold")
    return chart


def calibration(selection: Selection) -> Chart:
    validation = selection.validation
    held_out = selection.chosen.candidate.risk, validation.positive, validation.weight
    error = metrics.calibration_error(*held_out)
    caption = "On the diagonal, a risk of 30% comes true 30% of the time. "
    if error is None:
        caption += "No risk was above 10%."
    else:
        caption += f"Risks above 10% are off by {error:.1%}, on the rows that the scale was set by."
    chart = Chart("Calibration", caption, Axis("risk given", 0, 1), Axis("share that failed", 0, 1))
    predicted, observed, _ = metrics.reliability(*held_out)
    chart.line([0, 1], [0, 1], "guide")
    chart.line(predicted, observed, "first")
    chart.dots(predicted, observed, "first large")
    return chart


def losses(what: str, measure: str, networks: Sequence[Network]) -> list[Chart]:
    """The loss curves. A neuron that was solved in one step has none."""
    if not networks[0].losses:
        return []
    fitted, held_out = np.mean([network.losses for network in networks], axis=0).T
    rounds = np.arange(1, len(fitted) + 1)
    chart = Chart(
        f"Loss: {what}",
        "The mean over the folds. A held-out loss that turns upward means overfitting.",
        Axis("round of training", 1, len(rounds)),
        Axis(measure, 0, 1.1 * max(fitted.max(), held_out.max())),
    )
    chart.line(rounds, fitted, "second", "rows it was fitted to")
    chart.line(rounds, held_out, "first", "held out")
    return [chart]


def decision_map(
    names: Sequence[str],
    cases: Floats,
    positive: Flags,
    risk_at: Callable[[Floats], Floats],
    caption: str,
) -> Chart:
    """`cases` has a column for each of the two signals, as has what `risk_at` is given."""
    ends = [np.quantile(cases[kind], [0.005, 0.995], axis=0) for kind in (positive, ~positive)]
    low, high = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    margin = np.where(high > low, 0.08 * (high - low), 1)
    start = np.where(low > 0, np.maximum(low - margin, low / 2), low - margin)  # stays positive
    edges = np.linspace(start, high + margin, _CELLS + 1)
    x, y = (Axis(name, *edges[[0, -1], n].tolist()) for n, name in enumerate(names))
    chart = Chart("Decision map", caption, x, y)
    cells = np.indices((_CELLS, _CELLS)).reshape(2, -1).T
    risks = risk_at(np.take_along_axis((edges[1:] + edges[:-1]) / 2, cells, axis=0))
    for (across, up), risk in zip(cells, risks.tolist(), strict=True):
        if risk > 0.01:
            spans = edges[across : across + 2, 0].tolist(), edges[up : up + 2, 1].tolist()
            chart.box(*spans, "risk", 0.7 * risk, "darker is riskier")
    chart.dots(cases[~positive, 0], cases[~positive, 1], "first", "healthy")
    chart.dots(cases[positive, 0], cases[positive, 1], "ink", "failing")
    return chart
