"""Remaining life: networks for the estimate, and their held-out errors for its 80% interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints, Singles
from trainer.fit.augmentation import Examples
from trainer.fit.networks import Network, Plan, fit_network, held_out
from trainer.support.progress import Progress

MIN_FAILURES = 5
KNOTS = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1])  # shares of the cap
YOUNG, SETTLED = np.log1p(1), np.log1p(3)  # horizons watched, as the age input has them
# From a share of the cap to a target of about unit spread, which rises with wear as risk does.
GAIN, SHIFT = -3.0, 2.0
# A little inside 10% and 90%, as the ensemble errs less than the one network that was held out.
_TAILS = (0.115, 0.885)
_LEAST_NEIGHBOURS = 50


@dataclass(frozen=True, slots=True)
class Remaining:
    networks: Sequence[Network]  # by fold
    errors: Floats  # at each knot: low and high when young, then low and high when settled
    age: int  # the input that says how long the machine has been watched
    cap: float  # in the unit of remaining life

    def interval(self, outputs: Floats, age: Singles) -> Floats:
        """Estimate, low and high, from the networks' output."""
        share = _share(outputs)
        ends = np.column_stack([np.interp(share, KNOTS, error) for error in self.errors.T])
        settled = ((age - YOUNG) / (SETTLED - YOUNG)).clip(0, 1)[:, None]
        low, high = (share[:, None] + ends[:, :2] + settled * (ends[:, 2:] - ends[:, :2])).T
        return self.cap * np.column_stack([share, low.clip(0, share), high.clip(share, 1)])


def fit_life_networks(
    plan: Plan,
    inputs: Singles,
    examples: Examples,
    folds: Ints,
    cap: float,
    rng: np.random.Generator,
) -> list[Network]:
    """`cap` is in horizons. A censored life teaches only that the cap was not yet in sight."""
    targets = (GAIN * np.minimum(examples.left / cap, 1) + SHIFT).astype(np.float32)
    usable, fold = examples.failed | (examples.left >= cap), folds[examples.life]
    weights = examples.weight if np.ptp(examples.weight) else None
    networks, progress = [], Progress("fitting remaining life", folds.max() + 1)
    for held in range(folds.max() + 1):
        rows, unseen = (np.flatnonzero(usable & side) for side in (fold != held, fold == held))
        networks.append(fit_network(plan, inputs, targets, rows, unseen, rng, weights))
        progress.advance()
    return networks


def error_table(
    networks: Sequence[Network], inputs: Singles, examples: Examples, folds: Ints, cap: float
) -> Floats:
    """The tails of the error near each knot, among held-out readings that were below the cap."""
    below = examples.failed & (examples.left < cap)
    share = _share(held_out(networks, inputs[below], folds[examples.life[below]]))
    error = examples.left[below] / cap - share
    count = max(len(error) // 12, _LEAST_NEIGHBOURS)
    nearest = (error[np.argsort(np.abs(share - knot))[:count]] for knot in KNOTS)
    table = np.array([np.quantile(near if len(near) else [-1, 1], _TAILS) for near in nearest])
    table[-2:, 1] = 1 - KNOTS[-2:]  # an estimate at the cap means "at least"
    return table


def _share(outputs: Floats) -> Floats:
    return ((outputs - SHIFT) / GAIN).clip(0, 1)
