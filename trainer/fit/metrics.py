"""How good scores are, on weighted rows."""

import numpy as np

from edge.core.arrays import Flags, Floats, Ints

LEAST_RISK = 0.1  # below it nearly every reading is healthy, and any model looks calibrated
_RESAMPLES = 200


def curve(scores: Floats, positive: Flags, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Precision, recall and the score, at each distinct score from the highest down."""
    order = np.argsort(-scores)
    scores, positive, weight = scores[order], positive[order], weight[order]
    last = np.append(scores[1:] != scores[:-1], True)  # equal scores stand or fall together
    hits, flagged = np.cumsum(weight * positive)[last], np.cumsum(weight)[last]
    return hits / flagged, hits / max(hits[-1], 1e-12), scores[last]


def average_precision(scores: Floats, positive: Flags, weight: Floats) -> float:
    precision, recall, _ = curve(scores, positive, weight)
    return float(precision @ np.diff(recall, prepend=0))


def resampled_precision(scores: Floats, positive: Flags, weight: Floats, group: Ints) -> Floats:
    """Average precision and the share of positives, on other draws of the groups: a row each.

    The draws are the same for the same groups, so two models can be compared draw by draw.
    """
    # Only the steps at positives count, so the rows between two of them are summed first.
    step = np.searchsorted(np.unique(-scores[positive]), -scores)
    found = []
    for times in redraws(group.max() + 1):
        drawn = weight * times[group]
        hits, flagged = np.bincount(step, drawn * positive), np.bincount(step, drawn).cumsum()
        if total := hits.sum():
            area = hits @ (hits.cumsum() / np.maximum(flagged, 1e-12)) / total
            found.append((area, total / flagged[-1]))
    return np.array(found)


def redraws(groups: int) -> Ints:
    """How often each group comes up, in each of many draws with replacement."""
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)


def log_loss(log_odds: Floats, positive: Flags, weight: Floats) -> float:
    wrong = np.where(positive, -log_odds, log_odds)
    return float(np.average(np.logaddexp(0, wrong), weights=weight))


def reliability(risk: Floats, positive: Flags, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """For each tenth of risk that has rows: the mean risk, the share that failed, the weight."""
    tenth = np.unique(np.minimum(risk * 10, 9).astype(int), return_inverse=True)[1]
    total = np.bincount(tenth, weight).astype(float)
    return (
        np.bincount(tenth, weight * risk) / total,
        np.bincount(tenth, weight * positive) / total,
        total,
    )


def calibration_error(risk: Floats, positive: Flags, weight: Floats) -> float | None:
    if not (high := risk > LEAST_RISK).any():
        return None
    said, happened, total = reliability(risk[high], positive[high], weight[high])
    return float(np.average(np.abs(said - happened), weights=total))
