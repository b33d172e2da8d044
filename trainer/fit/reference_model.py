"""A fitted model in NumPy: what the ONNX file must agree with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edge.core.arrays import Floats, Singles
from trainer.fit.calibration import UNCALIBRATED, Calibration
from trainer.fit.networks import Network
from trainer.fit.remaining_life import Remaining


@dataclass(frozen=True, slots=True)
class Scaling:
    """Holds inputs to the range seen in training, and standardises them."""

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
class Fitted:
    """The networks that gave the held-out scores, one a fold, are also the ensemble."""

    width: int
    networks: Sequence[Network]
    calibration: Calibration = UNCALIBRATED
    scaling: Scaling | None = None
    remaining: Remaining | None = None

    def predict(self, features: Singles) -> tuple[Floats, Floats | None]:
        inputs = self.scaling(features) if self.scaling else features
        risk = self.calibration(_mean(self.networks, inputs))
        if not (remaining := self.remaining):
            return risk, None
        outputs = _mean(remaining.networks, inputs)
        return risk, remaining.interval(outputs, features[:, remaining.age])


def _mean(networks: Sequence[Network], inputs: Singles) -> Floats:
    return np.asarray(np.mean([network(inputs) for network in networks], axis=0))
