"""The ways a machine fails, and what each does to its signals on the way."""

from dataclasses import dataclass, field

import numpy as np

from edge.core.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Mode:
    name: str
    pump_share: float  # of the faults that pumps develop
    motor_share: float
    warning_days: tuple[float, float]  # the shortest and longest time from onset to failure
    # Relative change at failure, for a fault of average size. Temperature is the rise over ambient.
    effects: dict[str, float] = field(default_factory=dict)
    steepness: float = 1.0  # the higher, the more of the change comes at the very end
    decouples: tuple[str, ...] = ()  # signals that keep their range but stop moving together

    @property
    def signals(self) -> tuple[str, ...]:
        """The signals that it really affects."""
        return (*self.effects, *self.decouples)


MODES = (
    Mode("bearing wear", 0.26, 0.41, (5, 14), {"vibration": 2.0, "temperature": 0.25}, 3.5),
    Mode("cooling loss", 0.10, 0.28, (3, 8), {"temperature": 1.2}),
    Mode(
        "cavitation", 0.20, 0, (1.5, 4), {"pressure": -0.22, "vibration": 0.9, "current": -0.08}, 2
    ),
    Mode("oil leak", 0, 0.22, (1, 3), {"pressure": -0.5, "temperature": 0.2}, 2),
    Mode("sticking valve", 0.35, 0, (3, 6), decouples=("pressure", "current")),
    Mode("electrical trip", 0.09, 0.09, (0, 0)),
)


@dataclass(frozen=True, slots=True)
class Fault:
    """Ground truth. Times are epoch seconds, and may lie outside the simulated span."""

    machine: str
    mode: Mode
    onset: float  # equal to `end` where there is no warning
    end: float  # when the machine failed, or was stopped for repair
    failed: bool


def damage(mode: Ints, progress: Floats, size: Floats) -> dict[str, Floats]:
    """The factor on each signal, as a fault goes from onset (progress 0) to failure (1)."""
    steepness = np.array([m.steepness for m in MODES])[mode]
    severity = size * np.expm1(steepness * progress) / np.expm1(steepness)
    return {
        signal: 1 + severity * np.array([m.effects.get(signal, 0.0) for m in MODES])[mode]
        for signal in ("temperature", "vibration", "current", "pressure")
    }


def decoupling(mode: Ints, progress: Floats) -> Floats:
    """How far pressure and current have parted: from 0 (in step) to 1 (opposed)."""
    parted: Floats = progress * np.array([bool(m.decouples) for m in MODES])[mode]
    return parted
