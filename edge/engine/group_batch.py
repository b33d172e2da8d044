"""Makes one group's rows into the Batch that its detectors see, and checks their state out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from edge.core.arrays import Flags, Floats
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.detectors.base import Detector, DetectorState
from edge.detectors.batch import Batch
from edge.detectors.channels import SPARE_CHANNEL
from edge.engine import run_state
from edge.engine.groups import Group
from edge.engine.state import State
from edge.engine.state_store import RUN_STATE, StateStore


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
