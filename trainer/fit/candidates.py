"""The models of risk that compete: an MLP, a single neuron, and a neuron on one signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats, Ints, Singles
from trainer.fit import metrics as measures
from trainer.fit.calibration import Calibration, calibrate
from trainer.fit.networks import Network, held_out, neuron


@dataclass(frozen=True, slots=True)
class Contender:
    name: str
    networks: Sequence[Network]  # by fold
    calibration: Calibration
    risk: Floats  # held out
    precision: float  # average
    loss: float


@dataclass(frozen=True, slots=True)
class Jury:
    """Rows as they really were, at their true weights, each held out from one fold's networks."""

    inputs: Singles
    positive: Flags
    weight: Floats
    fold: Ints
    group: Ints  # rows of one group stand or fall together

    @property
    def base_rate(self) -> float:
        return float(np.average(self.positive, weights=self.weight))

    @property
    def failures(self) -> int:
        return len(np.unique(self.group[self.positive]))

    def judge(self, name: str, networks: Sequence[Network]) -> Contender:
        return self.judge_scores(name, held_out(networks, self.inputs, self.fold), networks)

    def judge_scores(
        self, name: str, scores: Floats, networks: Sequence[Network] = ()
    ) -> Contender:
        truth = self.positive, self.weight
        calibration = calibrate(scores, *truth, self.failures)
        loss = measures.log_loss(calibration.log_odds(scores), *truth)
        precision = measures.average_precision(scores, *truth)
        return Contender(name, networks, calibration, calibration(scores), precision, loss)

    def ranked(self, columns: Floats | Singles) -> list[tuple[int, float]]:
        """Each column and the sign that suits it, the most telling first."""
        truth = self.positive, self.weight
        scored = [
            max(
                (measures.average_precision(sign * column.astype(float), *truth), -place, sign)
                for sign in (1.0, -1.0)
            )
            for place, column in enumerate(columns.T)
        ]
        return [(-place, sign) for _, place, sign in sorted(scored, reverse=True)]

    def one_input(self, name: str, width: int, place: int, sign: float) -> Contender:
        alone = neuron(sign * (np.arange(width) == place))
        return self.judge(f"a neuron on {name} alone", [alone] * (self.fold.max() + 1))


def threshold_name(signal: str, sign: float, flagged: Floats) -> str:
    """`flagged` are the signal's values where the threshold was passed."""
    if not len(flagged):
        return f"a threshold on {signal}"
    side, level = ("≥", flagged.min()) if sign > 0 else ("≤", flagged.max())
    return f"{signal} {side} {level:.5g}"
