"""What validation found, in the same terms for histories and for independent rows."""

from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats
from edge.core.clock import Duration
from trainer.fit.candidates import Contender, Jury
from trainer.report.chart import Chart


@dataclass(frozen=True, slots=True)
class Record:
    """How one model's held-out alerts fared."""

    contender: Contender
    threshold: float
    true: int
    false: int
    missed: int
    costs: Floats  # by group of the jury's rows

    @property
    def cost(self) -> float:
        return float(np.sum(self.costs))


@dataclass(frozen=True, slots=True)
class Findings:
    model: str  # its id
    jury: Jury
    split_by: str
    miss_cost: float
    failures: int
    chosen: Record
    threshold: Record
    single_neuron: Record
    records: list[Record]  # all that were tried
    exposure: float  # how much was watched, in units of `per`
    per: str
    lead: Duration | None  # the median
    importance: dict[str, float]  # by signal, the strongest first
    charts: list[Chart]  # those that only this kind of model has
    timelines: list[Chart]
    facts: dict[str, str]
    notes: list[str]
    age: Floats | None = None  # how long each of the jury's rows had been watched, in any scale
