"""PLACEHOLDER."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge.alerts import SENSOR, Explanation
from edge.arrays import Ints
from edge.clock import Duration
from edge.config.checks import Sensors
from edge.engine.alarm import Rule
from edge.engine.batch import Batch
from edge.engine.detector import Evidence, Notes


class SensorCheck:
    kind, critical_at, memory_width, signal_width = SENSOR, 2.0, 0, 0
    model: str | None = None

    def __init__(
        self, settings: Sensors, learn: Duration, expected: Sequence[str], units: Mapping[str, str]
    ) -> None:
        self.rule = Rule(0.5, 0.25, 0, 0)
        self.basis: object = settings, learn

    def assess(self, batch: Batch, notes: Notes) -> Evidence:
        return Evidence(np.full(len(batch), np.nan), learning=np.ones(len(batch), bool))

    def remember(self, batch: Batch, notes: Notes) -> None:
        pass

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]:
        raise NotImplementedError

    def eased(self, score: float) -> str:
        raise NotImplementedError
