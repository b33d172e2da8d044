"""Where each machine's lives end, and so which life a reading belongs to.

A machine whose clock restarts begins a new *lap*, and stamps compare only within one. A *track*
numbers one lap of one machine.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.events import Event

MAX_MACHINES = 1 << 24

Index = TypeVar("Index", int, Ints)


def track_of(machine: Index, lap: Index) -> Index:
    return lap * MAX_MACHINES + machine


def machine_of(track: Ints) -> Ints:
    return track & (MAX_MACHINES - 1)


@dataclass(frozen=True, slots=True)
class Ending:
    time: float
    until: float  # downtime lasts to here
    failed: bool = False
    fault_found: bool | None = None
    alert: str | None = None
    reported: bool = True  # or else the machine's clock restarted


def endings_of(events: Iterable[Event]) -> list[Ending]:
    """The ends of life in one lap."""
    reported = [
        Ending(e.time, max(e.time, e.end or e.time), e.kind == "failure", e.fault_found, e.alert)
        for e in events
        if e.kind in ("failure", "repair") and e.time is not None
    ]
    endings: list[Ending] = []
    for ending in sorted(reported, key=lambda e: (e.time, not e.failed, e.fault_found is None)):
        last = endings[-1] if endings else None
        if last is None or ending.time > last.until:
            endings.append(ending)
        elif ending.failed and not last.failed:
            endings.append(replace(ending, until=max(last.until, ending.until)))
        else:
            # One stop, reported more than once: a failure and its repair, say.
            said = ending if last.fault_found is None and not last.failed else last
            endings[-1] = replace(
                said, time=last.time, until=max(last.until, ending.until), failed=last.failed
            )
    return endings


class Place(NamedTuple):
    """Per reading, the life around it."""

    born: Floats  # the end of the last downtime, or -inf; at or before it, the machine is down
    ends: Floats  # the next failure or repair, or inf
    failed: Flags  # that one is a failure
    fault_found: Flags  # or a repair that found a fault


class Lives:
    """Every ending in the fleet, in one sorted table that whole batches are looked up in."""

    def __init__(self) -> None:
        # Complex numbers sort by their real part, then the imaginary: here by track, then time.
        # The two rows of no track spare `locate` its bounds checks.
        self._keys = np.array([-1, 2.0**60], np.complex128)
        self._facts = np.zeros((2, 3))

    def update(self, tracks: Mapping[int, list[Ending]]) -> None:
        endings = [(track, ending) for track, found in tracks.items() for ending in found]
        kept = ~np.isin(self._keys.real, list(tracks))
        keys = np.append(self._keys[kept], [complex(track, e.time) for track, e in endings])
        facts = [(e.until, e.failed, bool(e.fault_found)) for _, e in endings]
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._facts = np.vstack([self._facts[kept], np.reshape(facts, (-1, 3))])[order]

    def born(self, track: Ints, time: Floats) -> Floats:
        return self._born(track, np.searchsorted(self._keys, track + 1j * time) - 1)

    def locate(self, track: Ints, time: Floats) -> Place:
        ahead = np.searchsorted(self._keys, track + 1j * time)
        ends = self._keys.real[ahead] == track
        return Place(
            self._born(track, ahead - 1),
            np.where(ends, self._keys.imag[ahead], np.inf),
            ends & (self._facts[:, 1] > 0)[ahead],
            ends & (self._facts[:, 2] > 0)[ahead],
        )

    def _born(self, track: Ints, behind: Ints) -> Floats:
        return np.where(self._keys.real[behind] == track, self._facts[behind, 0], -np.inf)
