"""Where each machine's lives end, and so which life a reading belongs to.

A *life* is a machine's time in service between two failures or repairs. A machine whose clock
restarts begins a new *clock epoch*, and stamps compare only within one. A *series id* numbers one
clock epoch of one machine.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.events import Event

MAX_MACHINES = 1 << 24

_UNTIL, _FAILED, _FAULT_FOUND = range(3)  # the columns that `Lives` keeps of each end

Index = TypeVar("Index", int, Ints)


def series_id_of(machine: Index, clock_epoch: Index) -> Index:
    return clock_epoch * MAX_MACHINES + machine


def machine_of(series_id: Ints) -> Ints:
    return series_id & (MAX_MACHINES - 1)


@dataclass(frozen=True, slots=True)
class LifeEnd:
    time: float
    until: float  # downtime lasts to here
    failed: bool = False
    fault_found: bool | None = None
    alert: str | None = None
    reported: bool = True  # or else the machine's clock restarted


def life_ends_of(events: Iterable[Event]) -> list[LifeEnd]:
    """The ends of life in one clock epoch."""
    reported = [
        LifeEnd(e.time, max(e.time, e.end or e.time), e.kind == "failure", e.fault_found, e.alert)
        for e in events
        if e.kind in ("failure", "repair") and e.time is not None
    ]
    life_ends: list[LifeEnd] = []
    for life_end in sorted(reported, key=lambda e: (e.time, not e.failed, e.fault_found is None)):
        last = life_ends[-1] if life_ends else None
        if last is None or life_end.time > last.until:
            life_ends.append(life_end)
        elif life_end.failed and not last.failed:
            life_ends.append(replace(life_end, until=max(last.until, life_end.until)))
        else:
            # One stop, reported more than once: a failure and its repair, say.
            said = life_end if last.fault_found is None and not last.failed else last
            life_ends[-1] = replace(
                said, time=last.time, until=max(last.until, life_end.until), failed=last.failed
            )
    return life_ends


class LifeSpan(NamedTuple):
    """Per reading, the life around it."""

    life_start: Floats  # the end of the last downtime, or -inf; up to here the machine is down
    ends: Floats  # the next failure or repair, or inf
    failed: Flags  # that one is a failure
    fault_found: Flags  # or a repair that found a fault


class Lives:
    """Every end of life in the fleet, in one sorted table that whole batches are looked up in."""

    def __init__(self) -> None:
        # Complex numbers sort by their real part, then the imaginary: here by series id, then time.
        # The two rows of no series id spare `locate` its bounds checks.
        self._keys = np.array([-1, 2.0**60], np.complex128)
        self._ends = np.zeros((2, 3))

    def update(self, series_ids: Mapping[int, list[LifeEnd]]) -> None:
        ends = [(series_id, end) for series_id, found in series_ids.items() for end in found]
        kept = ~np.isin(self._keys.real, list(series_ids))
        keys = np.append(self._keys[kept], [complex(series_id, e.time) for series_id, e in ends])
        facts = [(e.until, e.failed, bool(e.fault_found)) for _, e in ends]
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._ends = np.vstack([self._ends[kept], np.reshape(facts, (-1, 3))])[order]

    def life_start(self, series_id: Ints, time: Floats) -> Floats:
        return self._life_start(series_id, np.searchsorted(self._keys, series_id + 1j * time) - 1)

    def locate(self, series_id: Ints, time: Floats) -> LifeSpan:
        ahead = np.searchsorted(self._keys, series_id + 1j * time)
        ends = self._keys.real[ahead] == series_id
        return LifeSpan(
            self._life_start(series_id, ahead - 1),
            np.where(ends, self._keys.imag[ahead], np.inf),
            ends & (self._ends[:, _FAILED] > 0)[ahead],
            ends & (self._ends[:, _FAULT_FOUND] > 0)[ahead],
        )

    def _life_start(self, series_id: Ints, behind: Ints) -> Floats:
        return np.where(self._keys.real[behind] == series_id, self._ends[behind, _UNTIL], -np.inf)
