"""A fitted model in NumPy: what the ONNX file must agree with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edge.core.arrays import Floats, Singles
from trainer.fit.calibration import UNCALIBRATED, Calibration
from trainer.fit.networks import Network

KNOTS = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1])  # shares of the cap on life
YOUNG, SETTLED = np.log1p(1), np.log1p(3)  # horizons watched, on the scale of the age feature
# From a share of the cap to a target of about unit spread, which rises with wear as risk does.
GAIN, SHIFT = -3.0, 2.0


@dataclass(frozen=True, slots=True)
class Scaling:
    """Clips inputs to the range seen in training, and standardises them."""

    low: Singles
    high: Singles
    mean: Singles
    gain: Singles

    @classmethod
    def of(cls, inputs: Singles) -> Self:
        sample = inputs[:: len(inputs) // 50_000 + 1].astype(float)
        mean, gain = sample.mean(axis=0), 1 / (sample.std(axis=0) + 1e-3)
        return cls(inputs.min(axis=0), inputs.max(axis=0), *np.array([mean, gain], np.float32))

    def __call__(self, inputs: Singles) -> Singles:
        scaled: Singles = inputs.clip(self.low, self.high)
        scaled -= self.mean
        scaled *= self.gain
        return scaled


@dataclass(frozen=True, slots=True)
class RemainingLifeModel:
    networks: Sequence[Network]  # by fold
    errors: Floats  # at each knot: low and high when young, then low and high when settled
    age: int  # the input that says how long the machine has been watched
    cap: float  # in the unit of remaining life

    def interval(self, outputs: Floats, age: Singles) -> Floats:
        """Estimate, low and high, from the networks' output."""
        share = share_of_cap(outputs)
        ends = np.column_stack([np.interp(share, KNOTS, error) for error in self.errors.T])
        settled = ((age - YOUNG) / (SETTLED - YOUNG)).clip(0, 1)[:, None]
        low, high = (share[:, None] + ends[:, :2] + settled * (ends[:, 2:] - ends[:, :2])).T
        return self.cap * np.column_stack([share, low.clip(0, share), high.clip(share, 1)])


@dataclass(frozen=True, slots=True)
class ReferenceModel:
    """The networks that gave the held-out scores, one a fold, are also the ensemble."""

    width: int
    networks: Sequence[Network]
    calibration: Calibration = UNCALIBRATED
    scaling: Scaling | None = None
    remaining: RemainingLifeModel | None = None

    def predict(self, features: Singles) -> tuple[Floats, Floats | None]:
        inputs = self.scaling(features) if self.scaling else features
        risk = self.calibration(_mean(self.networks, inputs))
        if not (remaining := self.remaining):
            return risk, None
        outputs = _mean(remaining.networks, inputs)
        return risk, remaining.interval(outputs, features[:, remaining.age])


def share_of_cap(outputs: Floats) -> Floats:
    return ((outputs - SHIFT) / GAIN).clip(0, 1)


def _mean(networks: Sequence[Network], inputs: Singles) -> Floats:
    return np.asarray(np.mean([network(inputs) for network in networks], axis=0))
