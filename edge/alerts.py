"""An alert, as subscribers receive it."""

from typing import Literal

import msgspec

FAILURE_RISK = "failure_risk"


class RemainingLife(msgspec.Struct, frozen=True):
    estimate: float
    low: float
    high: float
    unit: str
    at_cap: bool  # the model cannot see further: read the estimate as "at least"


class Reason(msgspec.Struct, frozen=True):
    signal: str
    value: float | None
    normal: float | None
    unit: str | None
    share: float


class Alert(msgspec.Struct, frozen=True):
    id: str
    machine: str
    kind: str
    state: Literal["raised", "cleared"]
    severity: Literal["warning", "critical"]
    time: str | float
    risk: float | None
    remaining_life: RemainingLife | None
    reasons: list[Reason]
    text: str
    model: str | None
