"""Each machine's timeline: health, a developing fault, a failure or a repair, then downtime."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from simulator.dice import Dice
from simulator.faults import MODES
from simulator.schedule import DAY_S, HOUR_S, next_running

# Several lives pass before the first reading, so the fleet starts at mixed ages.
_RUN_IN_S = 500 * DAY_S
# Weibull. With the repairs below it gives a failure per 100 machine-days.
_HEALTHY_SCALE_S, _HEALTHY_SHAPE = 88 * DAY_S, 1.5
_NOTICED_CHANCE = 0.1  # that someone on their rounds catches a fault in time
_OVERHAUL_CHANCE = 0.3  # that a life has a routine overhaul planned
_REPORTED_CHANCE = 0.7  # that a repair's work order says what was found


@dataclass(frozen=True, slots=True)
class Lives:
    """A row per life. Times are whole seconds since the plant's start."""

    machine: Ints
    number: Ints  # which of its machine's lives
    mode: Ints  # an index into MODES
    size: Floats  # of the fault; 1 is average
    born_s: Floats
    onset_s: Floats
    due_s: Floats  # when it fails if left alone
    stop_s: Floats  # when it fails, or is stopped for repair
    end_s: Floats  # when it is back in service
    reported: Flags

    @property
    def failed(self) -> Flags:
        return self.stop_s >= self.due_s

    @property
    def faulty(self) -> Flags:
        return self.onset_s <= self.stop_s

    def take(self, rows: Ints | Flags) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def progress(self, time_s: Floats) -> Floats:
        """0 up to the fault's onset, and 1 when the failure is due."""
        return np.clip((time_s - self.onset_s) / np.maximum(self.due_s - self.onset_s, 1), 0, 1)


class Timeline:
    """Every life that overlaps the span, by machine and then time."""

    def __init__(self, seed: int, machines: int, span_s: float) -> None:
        machine, born_s = np.arange(machines), np.full(machines, -_RUN_IN_S)
        generations: list[Lives] = []
        while len(machine):
            lives = _draw(seed, machine, len(generations), born_s)
            generations.append(lives.take(lives.end_s >= 0))
            going_on = lives.end_s < span_s
            machine, born_s = machine[going_on], lives.end_s[going_on]
        lives = Lives(
            *(np.concatenate([getattr(g, c.name) for g in generations]) for c in fields(Lives))
        )
        self.lives = lives.take(np.lexsort((lives.number, lives.machine)))
        self._ends = _sort_key(self.lives.machine, self.lives.end_s)

    def at(self, machine: Ints, time_s: Floats) -> Lives:
        """The life under way for each machine and moment. Downtime belongs to the life it ends."""
        return self.lives.take(np.searchsorted(self._ends, _sort_key(machine, time_s)))


def is_pump(machine: Ints) -> Flags:
    """Pumps and motors alternate, so a fleet of any size has both."""
    pump: Flags = machine % 2 == 0
    return pump


def _sort_key(machine: Ints, time_s: Floats) -> Ints:
    key: Ints = (machine << 32) + time_s.astype(np.int64)
    return key


def _draw(seed: int, machine: Ints, number: int, born_s: Floats) -> Lives:
    dice = Dice.of(seed, machine)
    pump_edges, motor_edges = np.cumsum([(m.pump_share, m.motor_share) for m in MODES], axis=0).T
    edges = np.where(is_pump(machine)[:, None], pump_edges[:-1], motor_edges[:-1])
    mode = (dice.uniform("mode", number)[:, None] >= edges).sum(axis=1)

    shortest, longest = np.array([m.warning_days for m in MODES])[mode].T
    warning_s = np.round(DAY_S * dice.between(shortest, longest, "warning", number))
    wear = (-np.log1p(-dice.uniform("wear", number))) ** (1 / _HEALTHY_SHAPE)
    due_s = next_running(dice, np.round(born_s + DAY_S + _HEALTHY_SCALE_S * wear + warning_s))

    noticed = dice.uniform("noticed", number) < _NOTICED_CHANCE
    spared_s = noticed * warning_s * dice.between(0.1, 0.4, "noticed at", number)
    planned = dice.uniform("overhaul", number) < _OVERHAUL_CHANCE
    overhaul_s = born_s + DAY_S * dice.between(30, 120, "overhaul at", number)
    stop_s = np.minimum(due_s - spared_s, np.where(planned, overhaul_s, np.inf)).round()
    # A breakdown waits for parts and people; planned work has them ready.
    down_h = dice.between(4, 10, "downtime", number) * np.where(stop_s == due_s, 3, 1)
    return Lives(
        machine=machine,
        number=np.full(len(machine), number),
        mode=mode,
        size=dice.between(0.7, 1.3, "size", number),
        born_s=born_s,
        onset_s=due_s - warning_s,
        due_s=due_s,
        stop_s=stop_s,
        end_s=stop_s + np.round(down_h * HOUR_S),
        reported=dice.uniform("reported", number) < _REPORTED_CHANCE,
    )
