"""Probability calibration: maps a network's output to a risk, fitted on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from edge.core.arrays import Flags, Floats

_KNOTS = (0.1, 0.35, 0.7)  # quantiles of the positives' scores
_STIFFNESS = 1.0  # the penalty on bends, which a few failures would cause by chance
_LEAST_SLOPE = 0.02  # so that a higher score is always a higher risk
_BINS = 400


@dataclass(frozen=True, slots=True)
class Calibration:
    """Log odds as a rising, piecewise linear function of the score."""

    knots: Floats
    bends: Floats  # the change of slope at each knot
    slope: float = 1.0
    offset: float = 0.0

    def log_odds(self, scores: Floats) -> Floats:
        bent = np.maximum(scores[:, None] - self.knots, 0) @ self.bends
        calibrated: Floats = self.offset + self.slope * scores + bent
        return calibrated

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.log_odds(scores)))


UNCALIBRATED = Calibration(np.zeros(1), np.zeros(1))


def calibrate(scores: Floats, positive: Flags, weight: Floats, failures: int) -> Calibration:
    """The weights restore the true share of failures. Rows before one failure say much the same,
    so the evidence is counted in `failures`."""
    centre, scale = float(np.median(scores)), float(scores.std()) + 1e-6
    knots = (np.quantile(scores[positive], _KNOTS) - centre) / scale
    score, sign, count = _pooled((scores - centre) / scale, positive, weight)
    count *= failures / count[sign > 0].sum()
    # A constant, then how much of each segment lies below the score.
    spans = np.diff(np.column_stack([score * 0, np.minimum(score[:, None], knots), score]))
    design = np.column_stack([np.ones(len(score)), spans])
    differences = np.diff(np.eye(design.shape[1])[1:], axis=0)
    penalty = _STIFFNESS * differences.T @ differences + np.diag([0] + [1e-3] * spans.shape[1])

    def loss(fit: Floats) -> tuple[float, Floats]:
        wrong = -sign * (design @ fit)
        gradient = penalty @ fit - design.T @ (count * sign * expit(wrong))
        return count @ np.logaddexp(0, wrong) + fit @ penalty @ fit / 2, gradient

    start = np.append(logit(np.clip(failures / count.sum(), 1e-6, 0.99)), np.ones(spans.shape[1]))
    bounds = [(None, None)] + [(_LEAST_SLOPE, None)] * spans.shape[1]
    offset, *slopes = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    slope, bends = slopes[0] / scale, np.diff(slopes) / scale
    return Calibration(knots * scale + centre, bends, slope, offset - slope * centre)


def _pooled(scores: Floats, positive: Flags, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Bins the rows by label and score. Returns each bin's mean score, sign and weight."""
    place = ((scores - scores.min()) / (np.ptp(scores) + 1e-9) * _BINS).astype(int)
    groups, group = np.unique(2 * place + positive, return_inverse=True)
    count = np.bincount(group, weight)
    return np.bincount(group, weight * scores) / count, groups % 2 * 2.0 - 1, count.astype(float)
