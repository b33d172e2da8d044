"""Metrics on weighted rows that scikit-learn lacks: bootstraps by group, and calibration."""

import numpy as np
from sklearn.metrics import average_precision_score

from edge.core.arrays import Flags, Floats, Ints

_LEAST_RISK = 0.1  # below it nearly every reading is healthy, and any model looks calibrated
_RESAMPLES = 200


def average_precision(scores: Floats, positive: Flags, weight: Floats | None = None) -> float:
    return float(average_precision_score(positive, scores, sample_weight=weight))


def bootstrap_average_precision(
    scores: Floats, positive: Flags, weight: Floats, group: Ints
) -> Floats:
    """Average precision and the share of positives, with a row for each bootstrap sample of groups.

    The same groups give the same samples, so two models can be compared sample by sample.
    """
    # Only the steps at positives count, so the rows between two of them are summed first.
    step = np.searchsorted(np.unique(-scores[positive]), -scores)
    found = []
    for times in bootstrap_counts(int(group.max()) + 1):
        drawn = weight * times[group]
        hits, flagged = np.bincount(step, drawn * positive), np.bincount(step, drawn).cumsum()
        if total := hits.sum():
            area = hits @ (hits.cumsum() / np.maximum(flagged, 1e-12)) / total
            found.append((area, total / flagged[-1]))
    return np.array(found)


def bootstrap_counts(groups: int) -> Ints:
    """How often each group is drawn, in each bootstrap sample."""
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)


def reliability(risk: Floats, positive: Flags, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """For each tenth of risk that has rows: the mean risk, the share that failed, the weight."""
    tenth = np.unique(np.minimum(risk * 10, 9).astype(int), return_inverse=True)[1]
    total = np.bincount(tenth, weight).astype(float)
    predicted, observed = (np.bincount(tenth, weight * each) / total for each in (risk, positive))
    return predicted, observed, total


def calibration_error(risk: Floats, positive: Flags, weight: Floats) -> float | None:
    if not (high := risk > _LEAST_RISK).any():
        return None
    predicted, observed, total = reliability(risk[high], positive[high], weight[high])
    return float(np.average(np.abs(predicted - observed), weights=total))
