"""The detector that a trained model makes: features, then ONNX."""

import math

from edge.core.alerts import FAILURE_RISK, Explanation, Reason, RemainingLife
from edge.core.arrays import Floats, Ints
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.core.readings import align
from edge.detectors.base import Detector, DetectorState, Evidence
from edge.detectors.batch import Batch
from edge.model.attribution import in_words, reasons
from edge.model.inference import Model
from edge.model.manifest import Manifest

_AT_CAP = 0.95  # of --max-life; a fitted network comes near its cap without touching it


class FailureRiskDetector(Detector):
    id = kind = FAILURE_RISK
    critical_at = 0.8
    graded = charted = True

    def __init__(self, model: Model, rule: AlarmRule) -> None:
        self._model = model
        self.model = self.state_key = model.id
        self.rule = rule
        self.state_width = model.features.state_width

    def score(self, batch: Batch, notes: DetectorState) -> Evidence:
        features = self._model.features.update(batch.rows, batch.segments, notes.machine)
        return Evidence(*self._model.predict(features), features)

    def update(self, batch: Batch, notes: DetectorState) -> None:
        self._model.features.update(batch.rows, batch.segments, notes.machine)

    def explain(self, batch: Batch, evidence: Evidence, which: Ints) -> list[Explanation]:
        rows, manifest = batch.rows, self._model.manifest
        values = align(rows.values[which], rows.signals, manifest.features.signals)
        found = reasons(self._model, values, evidence.details[which])
        explanations = []
        for row, causes in zip(which, found, strict=True):
            life = (
                None
                if evidence.remaining_life is None
                else remaining_life(evidence.remaining_life[row], manifest)
            )
            text = _sentence(float(evidence.score[row]), causes, life, manifest)
            explanations.append(Explanation(text, causes, life))
        return explanations

    def clear_reason(self, score: float) -> str:
        return f"the risk has fallen to {score:.0%}"


def remaining_life(life: Floats, manifest: Manifest) -> RemainingLife | None:
    """One row of the model's output, as it is published."""
    estimate, low, high = (round(value, 2) for value in life.tolist())
    if math.isnan(estimate):
        return None
    cap = manifest.max_life / manifest.clock.life_unit
    return RemainingLife(estimate, low, high, manifest.life_unit, estimate >= _AT_CAP * cap)


def _sentence(
    risk: float, causes: list[Reason], life: RemainingLife | None, manifest: Manifest
) -> str:
    horizon = Duration(manifest.time_base.horizon, manifest.time_base.wall)
    unit = "" if horizon.wall else f" ({manifest.life_unit})"
    because = " and ".join(map(in_words, causes[:2]))
    text = f"{min(risk, 0.99):.0%} risk of failure within {horizon}{unit}, as {because}"
    if life is None:
        return f"{text}."
    estimate, low, high = (
        Duration(round(amount, 0 if amount >= 10 else 1) * manifest.clock.life_unit, horizon.wall)
        for amount in (life.estimate, life.low, life.high)
    )
    if life.at_cap:
        return f"{text}; remaining life is {estimate} or more, the furthest that the model sees."
    return f"{text}; remaining life is about {estimate} ({low} to {high})."
