"""How and when machines fail: each life runs from health through a fault to a stop and downtime."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from simulator.rng import CounterRng
from simulator.schedule import DAY_S, HOUR_S, next_running

# Several lives pass before the first reading, so the fleet starts at mixed ages.
_BURN_IN_S = 500 * DAY_S
# Weibull. With the repairs below it gives a failure per 100 machine-days.
_HEALTHY_SCALE_S, _HEALTHY_SHAPE = 88 * DAY_S, 1.5
_NOTICED_CHANCE = 0.1  # that an inspection finds a fault before the failure
_OVERHAUL_CHANCE = 0.3  # that a life has a routine overhaul planned
_REPORTED_CHANCE = 0.7  # that a repair's work order says what was found


@dataclass(frozen=True, slots=True)
class Mode:
    name: str
    pump_share: float  # of the faults that pumps develop
    motor_share: float
    warning_days: tuple[float, float]  # the shortest and longest time from onset to failure
    # Relative change at failure, for a fault of average size. Temperature is the rise over ambient.
    effects: dict[str, float] = field(default_factory=dict)
    steepness: float = 1.0  # the higher, the more of the change comes at the very end
    decouples: tuple[str, ...] = ()  # signals that keep their range but lose their correlation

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


class LifeTable(NamedTuple):
    """A row per life. Times are whole seconds since the plant's start."""

    machine: Ints
    number: Ints  # which of its machine's lives
    mode: Ints  # an index into MODES
    size: Floats  # of the fault; 1 is average
    start_s: Floats
    onset_s: Floats
    due_s: Floats  # when it fails if left alone
    stop_s: Floats  # when it fails, or is stopped for repair
    end_s: Floats  # when it is back in service
    reported: Flags  # whether a repair's work order says what was found

    @property
    def failed(self) -> Flags:
        return self.stop_s >= self.due_s

    @property
    def faulty(self) -> Flags:
        return self.onset_s <= self.stop_s

    def take(self, rows: Ints | Flags) -> LifeTable:
        return LifeTable._make(column[rows] for column in self)

    def progress(self, time_s: Floats) -> Floats:
        """0 up to the fault's onset, and 1 when the failure is due."""
        return np.clip((time_s - self.onset_s) / np.maximum(self.due_s - self.onset_s, 1), 0, 1)


class LifeSchedule:
    """Every life that overlaps the span, by machine and then time."""

    def __init__(self, seed: int, machines: int, span_s: float) -> None:
        machine, start_s = np.arange(machines), np.full(machines, -_BURN_IN_S)
        generations: list[LifeTable] = []
        while len(machine):
            lives = _draw_lives(seed, machine, len(generations), start_s)
            generations.append(lives.take(lives.end_s >= 0))
            continuing = lives.end_s < span_s
            machine, start_s = machine[continuing], lives.end_s[continuing]
        lives = LifeTable(*map(np.concatenate, zip(*generations, strict=True)))
        self.lives = lives.take(np.lexsort((lives.number, lives.machine)))
        self._ends = _sort_key(self.lives.machine, self.lives.end_s)

    def at(self, machine: Ints, time_s: Floats) -> LifeTable:
        """The life under way for each machine and moment. Downtime belongs to the life it ends."""
        return self.lives.take(np.searchsorted(self._ends, _sort_key(machine, time_s)))


def fault_factors(mode: Ints, progress: Floats, size: Floats) -> dict[str, Floats]:
    """The factor on each signal, as a fault goes from onset (progress 0) to failure (1)."""
    steepness = np.array([m.steepness for m in MODES])[mode]
    severity = size * np.expm1(steepness * progress) / np.expm1(steepness)
    return {
        signal: 1 + severity * np.array([m.effects.get(signal, 0.0) for m in MODES])[mode]
        for signal in ("temperature", "vibration", "current", "pressure")
    }


def decoupling(mode: Ints, progress: Floats) -> Floats:
    """How far pressure and current have decoupled: from 0 (correlated) to 1 (opposed)."""
    decoupled: Floats = progress * np.array([bool(m.decouples) for m in MODES])[mode]
    return decoupled


def is_pump(machine: Ints) -> Flags:
    """Pumps and motors alternate, so a fleet of any size has both."""
    pump: Flags = machine % 2 == 0
    return pump


def _sort_key(machine: Ints, time_s: Floats) -> Ints:
    key: Ints = (machine << 32) + time_s.astype(np.int64)
    return key


def _draw_lives(seed: int, machine: Ints, number: int, start_s: Floats) -> LifeTable:
    rng = CounterRng.of(seed, machine)
    pump_edges, motor_edges = np.cumsum([(m.pump_share, m.motor_share) for m in MODES], axis=0).T
    edges = np.where(is_pump(machine)[:, None], pump_edges[:-1], motor_edges[:-1])
    mode = (rng.uniform("mode", number)[:, None] >= edges).sum(axis=1)

    shortest, longest = np.array([m.warning_days for m in MODES])[mode].T
    warning_s = np.round(DAY_S * rng.between(shortest, longest, "warning", number))
    wear = (-np.log1p(-rng.uniform("wear", number))) ** (1 / _HEALTHY_SHAPE)
    due_s = next_running(rng, np.round(start_s + DAY_S + _HEALTHY_SCALE_S * wear + warning_s))

    noticed = rng.uniform("noticed", number) < _NOTICED_CHANCE
    early_by_s = noticed * warning_s * rng.between(0.1, 0.4, "noticed at", number)
    planned = rng.uniform("overhaul", number) < _OVERHAUL_CHANCE
    overhaul_s = start_s + DAY_S * rng.between(30, 120, "overhaul at", number)
    stop_s = np.minimum(due_s - early_by_s, np.where(planned, overhaul_s, np.inf)).round()
    # A breakdown waits for parts and people; planned work has them ready.
    down_h = rng.between(4, 10, "downtime", number) * np.where(stop_s == due_s, 3, 1)
    return LifeTable(
        machine=machine,
        number=np.full(len(machine), number),
        mode=mode,
        size=rng.between(0.7, 1.3, "size", number),
        start_s=start_s,
        onset_s=due_s - warning_s,
        due_s=due_s,
        stop_s=stop_s,
        end_s=stop_s + np.round(down_h * HOUR_S),
        reported=rng.uniform("reported", number) < _REPORTED_CHANCE,
    )
