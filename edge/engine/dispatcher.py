"""Passes rows to their group's detectors, with each one's stored state: new rows to be scored, or
recorded ones to rebuild that state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.lives import Lives, series_id_of
from edge.core.rows import OUT_OF_ORDER, Rows, join
from edge.core.segments import Segments
from edge.detectors.base import Detector, DetectorState, StartCause
from edge.detectors.batch import Batch
from edge.detectors.channels import MAX_SLOTS
from edge.engine import run_state
from edge.engine.groups import Group, Groups
from edge.engine.state import State
from edge.engine.state_store import RUN_STATE, StateStore

# Given machines and a stamp, yields recorded rows, oldest first: at least those after the stamp.
ReadRecording = Callable[[Ints, float], Iterable[Rows]]

# A replay keeps this many rows for each e-fold of their age: all the newest, and ever fewer before.
_REPLAY_DENSITY = 4096
_REPLAY_ROWS = 50_000  # at once


class GroupBatch:
    """`rows` and `segments` have some of the group's rows, by machine, and of one life for each.
    `batch` has only those of running machines."""

    def __init__(
        self, group: Group, rows: Rows, new_life: Flags, life_start: Floats, owner: Dispatcher
    ) -> None:
        state, store = owner.state, owner.store
        self.group, self.rows, self._owner = group, rows, owner
        self.segments = by_machine = Segments(rows.machine, new_life)
        self._machines, firsts = by_machine.keys, by_machine.starts
        relearned = state.relearned_at(self._machines, rows.clock_epoch[firsts])

        by_life = Segments(key := np.cumsum(by_machine.first) - 1)
        with store.checked_out(RUN_STATE, self._machines, run_state.WIDTH) as stored:
            self.run = run = group.run_rule.apply(rows, by_life, stored.machine, group.screen)
        rows = rows if run.time is rows.time else replace(rows, time=run.time)
        working = slice(None) if run.working.all() else run.working
        if not isinstance(working, slice):
            rows, by_life = rows.take(working), Segments(key[working])
        values, signal = state.channels.arrange(rows, self._machines, by_life.key)
        if len(values) == MAX_SLOTS:
            owner.warn(f"only a machine's first {MAX_SLOTS} signals are learned and checked")
        self._channels = state.channels.channel.take(self._machines, axis=0)[:, : len(values)]
        store.grow(len(state.fleet), state.channels.count)
        times = run.step[working], run.worked[working], run.uptime[working]
        began = np.maximum(life_start[firsts], relearned)
        names = state.channels.names, state.fleet.names
        suspect = None if run.suspect is None else run.suspect[working]
        self.batch = Batch(
            rows, by_life, *times, began, values, signal, *names, owner.warn, suspect
        )

    @contextmanager
    def state_of(self, detector: Detector) -> Iterator[DetectorState]:
        with self._owner.store.state_of(detector, self._machines, self._channels) as state:
            yield replace(state, peers=partial(self._peers, detector, state))

    def _peers(self, detector: Detector, held: DetectorState, signal: int) -> Floats:
        owner, channels = self._owner, self._owner.state.channels
        machines, slots = np.nonzero(channels.signal == signal)
        others = owner.groups.numbers(machines) == owner.groups.numbers(self._machines[:1])
        others &= ~np.isin(machines, self._machines)
        stored = owner.store.tables[detector.id].signals[channels.channel[machines, slots][others]]
        ours = channels.signal[self._machines, : held.signals.shape[1]] == signal
        return np.vstack([stored[:, : detector.signal_width], held.signals[ours]])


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
        """These admitted rows by group, each batch with where its rows stand. A machine's next
        life waits for a later batch, as it starts from the state that the last one leaves."""
        for group, whole in self.groups.split(rows.machine):
            for part in _by_life(rows.machine, new_life, whole):
                own, fresh = rows.take(part), new_life[part]
                if fresh.any():
                    self._carry_over(group.detectors, own.machine[fresh], StartCause.REPAIR)
                    self.store.tables[RUN_STATE].machines[own.machine[fresh]] = 0
                yield GroupBatch(group, own, fresh, life_start[part], self), part

    def present_life(self, machines: Ints) -> Floats:
        """Each one's clock epoch, and the stamp that its life started at."""
        timeline = self.state.timeline
        # A machine with no reading yet has a clock of -inf, which has no place in a complex key.
        epoch, clock = timeline.clock_epoch[machines], np.nan_to_num(timeline.clock[machines])
        return np.column_stack([epoch, self.lives.life_start(series_id_of(machines, epoch), clock)])

    def relearn(self, machines: Ints) -> None:
        """Applies only to the detectors that learn what is normal."""
        for group, part in self.groups.split(machines):
            learners = [detector for detector in group.detectors if detector.relearns]
            self._carry_over(learners, machines[part], StartCause.RELEARN)
        with self.store.checked_out(RUN_STATE, machines, run_state.WIDTH) as run:
            run.machine[:, run_state.WORKED] = 0

    def correct(self, machines: Ints, before: Floats) -> None:
        """For machines whose `present_life` was `before`, until a late or withdrawn report moved
        its start. Raises and counts nothing."""
        epoch, start = self.present_life(machines).T
        lookback = np.zeros(len(machines))
        for group, part in self.groups.split(machines):
            lookback[part] = max((detector.lookback for detector in group.detectors), default=0)
        oldest, age = self._recorded_from(machines), self.state.timeline.clock[machines] - start
        # Without readings from before the change, the recording knows no better than the state;
        # unless the state still rests on the last days before a recent repair.
        worked = self.store.tables[RUN_STATE].machines[machines][:, run_state.WORKED]
        recent = age < np.minimum(
            worked, np.where(lookback, lookback, self.groups.horizons(machines))
        )
        due = (oldest <= np.maximum(start, before[:, 1])) | (recent & (start > before[:, 1]))
        self.store.life[machines] = np.column_stack([epoch, start])
        withdrawn, since = start < before[:, 1], start - lookback
        self._restart(machines[due & withdrawn])
        since = np.where(withdrawn, np.maximum(since, np.nextafter(oldest, -np.inf)), since)
        self._rebuild(machines[due], since[due])

    def rebuild(self, machines: Ints) -> None:
        """Works through all that is recorded of them again. Raises and counts nothing."""
        self._restart(machines)
        self._rebuild(machines, np.nextafter(self._recorded_from(machines), -np.inf))

    def _restart(self, machines: Ints) -> None:
        for group, part in self.groups.split(machines):
            replayed = [detector for detector in group.detectors if not detector.spans_lives]
            self._carry_over(replayed, machines[part], StartCause.REPLAY)

    def _rebuild(self, machines: Ints, since: Floats) -> None:
        """What has been learned goes into the replay, which may be too short to replace it."""
        if not len(machines):
            return
        epoch, detectors = self.state.timeline.clock_epoch[machines], self.groups.detectors
        start = self.lives.life_start(series_id_of(machines, epoch), np.nan_to_num(since))
        self.store.life[machines] = np.column_stack([epoch, start])
        channels = self.state.channels.of(machines)
        lasting = [name for name, detector in detectors.items() if detector.spans_lives]
        blank = [RUN_STATE, *(name for name, d in detectors.items() if not d.relearns), *lasting]
        with self.store.preserving(lasting, machines, channels):
            self.store.reset(blank, machines, channels)
            self.replay_recording(machines, since)

    def replay_recording(self, machines: Ints, since: Floats) -> None:
        """Updates their state with what each has recorded after its stamp. Old rows are thinned,
        so the work hardly grows with the length of a life."""
        after, held = np.full(len(self.state.fleet), np.inf), []
        after[machines], last_tick = since, np.full(len(after), np.nan)
        for recorded in self.read_recording(machines, float(since.min())):
            rows = self._of_present_epoch(recorded, after[recorded.machine])
            age, segments = (
                self.state.timeline.clock[rows.machine] - rows.time,
                Segments(rows.machine),
            )
            tick = np.floor(_REPLAY_DENSITY * np.log(np.maximum(age, 1e-9)))
            held.append(rows.where((tick != segments.previous(tick, last_tick)) | (age <= 0)))
            segments.store(tick, last_tick)
            if sum(map(len, held)) >= _REPLAY_ROWS:
                self.replay(join(held))
                held.clear()
        self.replay(join(held))

    def replay_present_life(self, rows: Rows) -> None:
        """Updates the state with those recorded rows that are of their machine's present life."""
        self.replay(self._of_present_epoch(rows, self.present_life(rows.machine)[:, 1]))

    def _of_present_epoch(self, rows: Rows, after: Floats) -> Rows:
        epoch = self.state.timeline.clock_epoch[rows.machine]
        return rows.where((rows.clock_epoch == epoch) & (rows.time > after)).by_machine()

    def _recorded_from(self, machines: Ints) -> Floats:
        """The first stamp that the recording has of each; -inf if that is of an earlier epoch."""
        oldest: Floats = np.full(len(self.state.fleet), np.inf)
        timeline = self.state.timeline
        wanted = machines[timeline.clock[machines] > -np.inf]
        while len(wanted):
            # Asking anew for the rest passes over the history of those that have been found.
            chunks = self.read_recording(wanted, -np.inf)
            placed = (chunk.where(chunk.clock_epoch != OUT_OF_ORDER) for chunk in chunks)
            if (rows := next(filter(len, placed), None)) is None:
                break
            earlier = rows.clock_epoch < timeline.clock_epoch[rows.machine]
            np.minimum.at(oldest, rows.machine, np.where(earlier, -np.inf, rows.time))
            wanted = np.setdiff1d(wanted, rows.machine)
        return oldest[machines]

    def _carry_over(self, detectors: Iterable[Detector], machines: Ints, cause: StartCause) -> None:
        for detector in detectors:
            with self.store.state_of(detector, machines, self.state.channels.rows(machines)) as own:
                detector.carry_over(own, cause)

    def replay(self, rows: Rows) -> None:
        """Updates the state with rows that follow those it has seen. Raises and counts nothing."""
        rows = rows.by_machine()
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


def _by_life(machine: Ints, new_life: Flags, whole: Ints | slice) -> list[Ints | slice]:
    """Splits these places into each machine's first life, its second, and so on."""
    if not new_life.any():
        return [whole]
    places, segments = np.arange(len(machine))[whole], Segments(machine[whole])
    begun = np.cumsum(new_life[whole])
    life: Ints = begun - np.repeat(begun[segments.starts], segments.ends - segments.starts + 1)
    return [places[life == number] for number in range(life.max() + 1)] if life.any() else [whole]
