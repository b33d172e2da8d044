"""The detector that a trained model makes: features, then ONNX."""

import math

from edge.alerts import FAILURE_RISK, RemainingLife
from edge.arrays import Floats, Ints
from edge.clock import Duration
from edge.engine.alarm import Rule
from edge.engine.detector import Evidence, Explanation
from edge.engine.rows import Rows
from edge.engine.runs import Runs
from edge.model.manifest import Manifest
from edge.model.runtime import Model

_AT_CAP = 0.95  # of --max-life; a fitted network comes near its cap without touching it


class FailureRisk:
    kind = FAILURE_RISK

    def __init__(self, model: Model, rule: Rule) -> None:
        self._model = model
        self.model: str | None = model.id
        self.rule = rule
        self.memory_width = model.features.memory_width

    def assess(self, rows: Rows, runs: Runs, memory: Floats) -> Evidence:
        features = self._model.features.update(rows, runs, memory)
        return Evidence(*self._model.predict(features), features)

    def remember(self, rows: Rows, runs: Runs, memory: Floats) -> None:
        self._model.features.update(rows, runs, memory)

    def explain(self, rows: Rows, evidence: Evidence, which: Ints) -> list[Explanation]:
        manifest = self._model.manifest
        horizon = Duration(manifest.pace.horizon, manifest.pace.wall)
        return [
            Explanation(
                f"{evidence.score[row]:.0%} risk of failure within {horizon}.",
                [],
                None if evidence.life is None else remaining_life(evidence.life[row], manifest),
            )
            for row in which
        ]


def remaining_life(life: Floats, manifest: Manifest) -> RemainingLife | None:
    """One row of the model's output, as it is published."""
    estimate, low, high = (round(value, 2) for value in life.tolist())
    if math.isnan(estimate):
        return None
    cap = manifest.max_life / manifest.clock.life_unit
    return RemainingLife(estimate, low, high, manifest.life_unit, estimate >= _AT_CAP * cap)
