"""How far live inputs have left each model's training data: the share outside its ranges."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from edge.core.alerts import FAILURE_RISK
from edge.core.arrays import Floats
from edge.core.readings import align_any_case
from edge.engine.engine import Engine
from edge.engine.pipeline import Pipeline
from edge.engine.step import Step

_SAMPLE = 256  # rows of a batch
_SCATTER = np.arange(_SAMPLE) * (5**0.5 - 1) / 2 % 1  # where in it, by the golden ratio
_MARGIN = 0.05  # of a range's width; a plant that only grazes its edge has not left it
_FEWEST_VALUES = 100
# The window is in readings, not in time, so it suits a replay and a slow plant alike.
_WINDOW_PER_MACHINE, _SHORTEST_WINDOW = 10, 1000


class Drift:
    def __init__(self) -> None:
        self._meters: dict[str, _Meter] = {}  # by model
        self._machines: Counter[str] = Counter()  # likewise
        self._pipeline: Pipeline | None = None
        self._known = 0

    def observe(self, step: Step, pipeline: Pipeline, engine: Engine) -> None:
        """Samples the rows that a model scored, which leaves out stops and downtime."""
        self._track_pipeline(pipeline, engine)
        if not (detection := step.detections.get(FAILURE_RISK)):
            return
        rows, scored = step.placed.rows, np.flatnonzero(step.admitted)[~np.isnan(detection.score)]
        group = engine.groups.numbers(rows.machine[scored])
        for number, model in enumerate(pipeline.risk_models):
            if model and (count := len(ours := scored[group == number])):
                if count > _SAMPLE:
                    # Not every n-th row, which could fall in step with the machines and miss some.
                    ours = ours[(_SCATTER * count).astype(int)]
                meter = self._meters[model.id]
                sample = align_any_case(rows.values[ours], rows.signals, meter.signals)
                meter.add(sample, count, self._machines[model.id])

    def shares(self) -> dict[tuple[str, str], float]:
        """By model and signal, where there have been enough values lately."""
        return {
            (model, signal): float(outside / seen)
            for model, meter in self._meters.items()
            for signal, outside, seen in zip(meter.signals, meter.outside, meter.seen, strict=True)
            if seen >= _FEWEST_VALUES
        }

    def _track_pipeline(self, pipeline: Pipeline, engine: Engine) -> None:
        if pipeline is not self._pipeline:
            self._pipeline, self._known, self._machines = pipeline, 0, Counter()
            self._meters = {
                model.id: self._meters.get(model.id) or _Meter(model.manifest.ranges)
                for model in filter(None, pipeline.risk_models)
            }
        if self._known < (known := len(engine.state.fleet)):
            groups, self._known = engine.groups.numbers(np.arange(self._known, known)), known
            for number, model in enumerate(pipeline.risk_models):
                if model:
                    self._machines[model.id] += int((groups == number).sum())


class _Meter:
    def __init__(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        self.signals = tuple(ranges)
        self.seen, self.outside = np.zeros(len(ranges)), np.zeros(len(ranges))
        low, high = np.reshape(list(ranges.values()), (-1, 2)).T
        margin = _MARGIN * np.where(high > low, high - low, np.abs(high))
        self._low, self._high = low - margin, high + margin

    def add(self, sample: Floats, rows: int, machines: int) -> None:
        """The sample stands for this many rows."""
        kept = math.exp(-rows / max(_WINDOW_PER_MACHINE * machines, _SHORTEST_WINDOW))
        outside, weight = (sample < self._low) | (sample > self._high), rows / len(sample)
        self.seen = kept * self.seen + weight * (~np.isnan(sample)).sum(axis=0)
        self.outside = kept * self.outside + weight * outside.sum(axis=0)
