"""Shows one group's rows to its detectors, lending each its notes of those lives."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.core.lives import Lives
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.detectors.base import Detector, DetectorState
from edge.detectors.batch import Batch
from edge.detectors.channels import SPARE_CHANNEL
from edge.engine import run_state as duty
from edge.engine.detector_state import DUTY, Memory, present_life
from edge.engine.groups import Group, Groups
from edge.engine.state import State

# Given machines and a stamp, yields recorded rows, oldest first: at least those after the stamp.
Recall = Callable[[Ints, float], Iterable[Rows]]


class Visit:
    def __init__(
        self,
        group: Group,
        rows: Rows,
        fresh: Flags,
        life_start: Floats,
        state: State,
        memory: Memory,
    ) -> None:
        """`fresh` marks the rows that begin a life, and `born` is when each row's began."""
        self.group, self.rows, self.segments = group, rows, Segments(rows.machine, fresh)
        self._memory = memory
        firsts, life = np.flatnonzero(self.segments.first), np.cumsum(self.segments.first) - 1
        self._machines, self._new = rows.machine[firsts], np.flatnonzero(fresh[firsts])
        # Of a machine's several lives in one batch, only the last is remembered.
        self._last = (
            slice(None) if len(firsts) == len(self.segments.starts) else life[self.segments.ends]
        )

        lives = Segments(life)
        with self._borrowed(memory.own[DUTY], self._machines, duty.WIDTH) as notes:
            self.shift = shift = group.run_rule.follow(rows, lives, notes, group.screen)
        working = slice(None) if shift.working.all() else shift.working
        if not isinstance(working, slice):
            rows, lives = rows.take(working), Segments(life[working])
        values, signal = state.channels.arrange(rows, self._machines, lives.key)
        self._channels = state.channels.channel.take(self._machines, axis=0)[:, : len(values)]
        memory.grow(len(state.fleet), state.channels.count)
        began = np.maximum(
            life_start[firsts], state.relearned_at(self._machines, self.rows.clock_epoch[firsts])
        )
        times = shift.step[working], shift.worked[working], shift.uptime[working]
        names = state.channels.names, state.fleet.names
        suspect = None if shift.suspect is None else shift.suspect[working]
        self.batch = Batch(
            rows,
            lives,
            *times,
            began,
            values,
            signal,
            *names,
            logging.getLogger("forewarn").warning,
            suspect,
        )

    @contextmanager
    def notes(self, detector: Detector) -> Iterator[DetectorState]:
        own, signals = self._memory.own[detector.kind], self._memory.signals[detector.kind]
        with (
            self._borrowed(own, self._machines, detector.state_width) as of_lives,
            self._borrowed(signals, self._channels, detector.signal_width) as of_signals,
        ):
            yield DetectorState(of_lives, of_signals)
        signals[SPARE_CHANNEL] = 0

    @contextmanager
    def _borrowed(self, table: Floats, places: NDArray[np.integer], width: int) -> Iterator[Floats]:
        if not width:
            yield np.empty((*places.shape, 0))
            return
        notes = table.take(places, axis=0)
        notes[self._new] = 0
        yield notes[..., :width]
        table[places[self._last]] = notes[self._last]


def visits(
    rows: Rows, fresh: Flags, life_start: Floats, groups: Groups, state: State, memory: Memory
) -> Iterator[tuple[Visit, Ints | slice]]:
    """For each group with any of the rows: its visit, and where they stand among them all."""
    for group, part in groups.split(rows.machine):
        yield Visit(group, rows.take(part), fresh[part], life_start[part], state, memory), part


def recollect(
    machines: Ints, recall: Recall, groups: Groups, state: State, memory: Memory, lives: Lives
) -> None:
    """Works these machines' memory out anew from the recording. Raises and counts nothing."""
    if len(machines):
        life = present_life(machines, state.timeline, lives)
        memory.forget(machines, state.channels.of(machines), life)
        for rows in recall(machines, float(life[:, 1].min())):
            relive(rows, groups, state, memory, lives)


def relive(rows: Rows, groups: Groups, state: State, memory: Memory, lives: Lives) -> None:
    """Takes those recorded rows that are of their machine's present life into `memory`."""
    life = present_life(rows.machine, state.timeline, lives)
    rows = rows.where((rows.clock_epoch == life[:, 0]) & (rows.time > life[:, 1])).by_machine()
    unlearned = rows.time <= state.relearned_at(rows.machine, rows.clock_epoch)
    if unlearned.any():
        _remember(rows.where(unlearned), groups, state, memory, lives)
        machines = np.unique(rows.machine[unlearned])
        memory.unlearn(machines, state.channels.of(machines))
    _remember(rows.where(~unlearned), groups, state, memory, lives)


def _remember(rows: Rows, groups: Groups, state: State, memory: Memory, lives: Lives) -> None:
    for visit, _ in visits(*memory.admit(rows, lives)[1:], groups, state, memory):
        for detector in visit.group.detectors:
            with visit.notes(detector) as notes:
                if len(visit.batch):
                    detector.update(visit.batch, notes)
