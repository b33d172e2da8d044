"""The candidate models of risk, and the held-out rows that they are compared on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import log_loss

from edge.core.arrays import Flags, Floats, Ints, Singles
from trainer.backtest.blind_alarm import BlindAlarm
from trainer.fit.calibration import Calibration, calibrate
from trainer.fit.metrics import average_precision
from trainer.fit.networks import Network, held_out, neuron


@dataclass(frozen=True, slots=True)
class Candidate:
    name: str
    networks: Sequence[Network]  # by fold
    calibration: Calibration
    risk: Floats  # held out, for each row of the validation set
    average_precision: float
    log_loss: float


@dataclass(frozen=True, slots=True, eq=False)
class GradedCandidate:
    """A candidate with its threshold, and how its held-out alerts did."""

    candidate: Candidate
    threshold: float
    true: int  # alerts, like `false` and `early`
    false: int
    missed: int  # failures and found faults, like `caught`: each candidate has the same sum
    cost: float  # in false alerts: those, the misses, and the time in alarm
    costs: Floats  # by group of the validation set, for the bootstrap
    caught: int
    time_in_alarm: float  # the share of judged time, or of independent rows
    early: int = 0
    lead: float | None = None  # the median, on the history's clock
    blind: BlindAlarm | None = None  # as many alerts, as long, at random times


@dataclass(frozen=True, slots=True)
class ValidationSet:
    """Unaugmented rows at their true weights, each held out from one fold's networks."""

    inputs: Singles
    positive: Flags
    weight: Floats
    fold: Ints
    group: Ints  # rows of one group, such as a life, are resampled together

    @property
    def base_rate(self) -> float:
        return float(np.average(self.positive, weights=self.weight))

    @property
    def failures(self) -> int:
        return len(np.unique(self.group[self.positive]))

    def validate(self, name: str, networks: Sequence[Network]) -> Candidate:
        return self.validate_scores(name, held_out(networks, self.inputs, self.fold), networks)

    def validate_scores(
        self, name: str, scores: Floats, networks: Sequence[Network] = ()
    ) -> Candidate:
        calibration = calibrate(scores, self.positive, self.weight, self.failures)
        risk, area = calibration(scores), average_precision(scores, self.positive, self.weight)
        loss = log_loss(self.positive, risk, sample_weight=self.weight)
        return Candidate(name, networks, calibration, risk, area, loss)

    def ranked(self, columns: Floats | Singles) -> list[tuple[int, float]]:
        """Each column and the sign that suits it, by falling average precision."""
        truth = self.positive, self.weight
        scored = [
            max(
                (average_precision(sign * column.astype(float), *truth), -place, sign)
                for sign in (1.0, -1.0)
            )
            for place, column in enumerate(columns.T)
        ]
        return [(-place, sign) for _, place, sign in sorted(scored, reverse=True)]

    def one_input(self, name: str, width: int, place: int, sign: float) -> Candidate:
        alone = neuron(sign * (np.arange(width) == place))
        return self.validate(f"a neuron on {name} alone", [alone] * (self.fold.max() + 1))


@dataclass(frozen=True, slots=True)
class Selection:
    validation: ValidationSet
    split_by: str  # what the folds go by
    graded: list[GradedCandidate]  # a threshold on one raw signal, then networks of rising size
    single_neuron: GradedCandidate
    chosen: GradedCandidate

    @property
    def plain_threshold(self) -> GradedCandidate:
        return self.graded[0]
