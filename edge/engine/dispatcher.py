"""Passes rows to their group's detectors: new rows to be scored, or recorded ones to rebuild the
detectors' state."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.lives import Lives, series_id_of
from edge.core.rows import Rows
from edge.engine import run_state
from edge.engine.group_batch import GroupBatch
from edge.engine.groups import Groups
from edge.engine.state import State
from edge.engine.state_store import RUN_STATE, StateStore

# Given machines and a stamp, yields recorded rows, oldest first: at least those after the stamp.
ReadRecording = Callable[[Ints, float], Iterable[Rows]]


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
