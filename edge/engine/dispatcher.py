"""Passes rows to their group's detectors, with each one's stored state: new rows to be scored, or
recorded ones to rebuild that state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats, Ints
from edge.core.lives import Lives, series_id_of
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.detectors.base import Detector, DetectorState
from edge.detectors.batch import Batch
from edge.detectors.channels import SPARE_CHANNEL
from edge.engine import run_state
from edge.engine.groups import Group, Groups
from edge.engine.state import State
from edge.engine.state_store import RUN_STATE, StateStore

# Given machines and a stamp, yields recorded rows, oldest first: at least those after the stamp.
ReadRecording = Callable[[Ints, float], Iterable[Rows]]


class GroupBatch:
    """`rows` and `segments` have all of the group's rows, by machine. `batch` has only those of
    running machines, with a segment for each life."""

    def __init__(
        self,
        group: Group,
        rows: Rows,
        new_life: Flags,
        life_start: Floats,
        state: State,
        store: StateStore,
        warn: Callable[[str], None],
    ) -> None:
        self.group, self.rows, self._store = group, rows, store
        self.segments = by_machine = Segments(rows.machine, new_life)
        firsts, key = np.flatnonzero(by_machine.first), np.cumsum(by_machine.first) - 1
        self._machines, self._new = rows.machine[firsts], np.flatnonzero(new_life[firsts])
        # Of a machine's several lives in one batch, only the last one's state is kept.
        self._last = slice(None) if len(firsts) == len(by_machine.keys) else key[by_machine.ends]
        relearned = state.relearned_at(self._machines, rows.clock_epoch[firsts])

        by_life, table = Segments(key), store.tables[RUN_STATE].machines
        with self._checked_out(table, self._machines, run_state.WIDTH) as stored:
            self.run = run = group.run_rule.apply(rows, by_life, stored, group.screen)
        rows = rows if run.time is rows.time else replace(rows, time=run.time)
        working = slice(None) if run.working.all() else run.working
        if not isinstance(working, slice):
            rows, by_life = rows.take(working), Segments(key[working])
        values, signal = state.channels.arrange(rows, self._machines, by_life.key)
        self._channels = state.channels.channel.take(self._machines, axis=0)[:, : len(values)]
        store.grow(len(state.fleet), state.channels.count)
        times = run.step[working], run.worked[working], run.uptime[working]
        began = np.maximum(life_start[firsts], relearned)
        names = state.channels.names, state.fleet.names
        suspect = None if run.suspect is None else run.suspect[working]
        self.batch = Batch(rows, by_life, *times, began, values, signal, *names, warn, suspect)

    @contextmanager
    def state_of(self, detector: Detector) -> Iterator[DetectorState]:
        """Copies out its state for these lives, and writes it back afterwards."""
        table = self._store.tables[detector.id]
        with (
            self._checked_out(table.machines, self._machines, detector.state_width) as machines,
            self._checked_out(table.signals, self._channels, detector.signal_width) as signals,
        ):
            yield DetectorState(machines, signals)
        table.signals[SPARE_CHANNEL] = 0

    @contextmanager
    def _checked_out(self, table: Floats, at: NDArray[np.integer], width: int) -> Iterator[Floats]:
        if not width:
            yield np.empty((*at.shape, 0))
            return
        rows = table.take(at, axis=0)
        rows[self._new] = 0
        yield rows[..., :width]
        table[at[self._last]] = rows[self._last]


@dataclass(frozen=True, slots=True)
class Dispatcher:
    groups: Groups
    store: StateStore  # the state's own, or one that is being filled to replace it
    state: State
    lives: Lives
    read_recording: ReadRecording
    warn: Callable[[str], None]

    def batches(
        self, rows: Rows, new_life: Flags, life_start: Floats
    ) -> Iterator[tuple[GroupBatch, Ints | slice]]:
        """For each group with any of these admitted rows: its batch, and where its rows stand."""
        for group, part in self.groups.split(rows.machine):
            own = rows.take(part), new_life[part], life_start[part]
            yield GroupBatch(group, *own, self.state, self.store, self.warn), part

    def present_life(self, machines: Ints) -> Floats:
        """Each one's clock epoch, and the stamp that its life started at."""
        timeline = self.state.timeline
        # A machine with no reading yet has a clock of -inf, which has no place in a complex key.
        epoch, clock = timeline.clock_epoch[machines], np.nan_to_num(timeline.clock[machines])
        return np.column_stack([epoch, self.lives.life_start(series_id_of(machines, epoch), clock)])

    def reset(self, machines: Ints) -> None:
        """Starts their present life again, with nothing known of it."""
        self.store.life[machines] = self.present_life(machines)
        self.store.reset(self.store.tables, machines, self.state.channels.of(machines))

    def relearn(self, machines: Ints) -> None:
        """Resets only the detectors that learn what is normal."""
        learners = [detector.id for detector in self.groups.detectors.values() if detector.relearns]
        self.store.reset(learners, machines, self.state.channels.of(machines))
        self.store.tables[RUN_STATE].machines[machines, run_state.WORKED] = 0

    def rebuild(self, machines: Ints) -> None:
        """Works their state out anew from the recording. Raises and counts nothing."""
        if len(machines):
            self.reset(machines)
            for rows in self.read_recording(machines, float(self.store.life[machines, 1].min())):
                self.replay(rows)

    def replay(self, rows: Rows) -> None:
        """Updates the state with those recorded rows that are of their machine's present life."""
        epoch, start = self.present_life(rows.machine).T
        rows = rows.where((rows.clock_epoch == epoch) & (rows.time > start)).by_machine()
        forgotten = rows.time <= self.state.relearned_at(rows.machine, rows.clock_epoch)
        if forgotten.any():
            self._update(rows.where(forgotten))
            self.relearn(np.unique(rows.machine[forgotten]))
        self._update(rows.where(~forgotten))

    def _update(self, rows: Rows) -> None:
        for batch, _ in self.batches(*self.store.admit(rows, self.lives)[1:]):
            for detector in batch.group.detectors:
                with batch.state_of(detector) as state:
                    if len(batch.batch):
                        detector.update(batch.batch, state)
