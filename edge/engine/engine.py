"""The engine: readings and events in; scores, alerts and a scorecard out.

`serve`, `score`, `evaluate` and `train` all step this, so what history promises is what runs live.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.alerting.grouping import Crowd
from edge.alerting.lifecycle import Episodes
from edge.alerting.silence_monitor import RollCall
from edge.alerting.staleness import HEARD
from edge.assemble.buffer import Arrivals, Assembled
from edge.core.alerts import GRADED, SENSOR, SILENT
from edge.core.arrays import Flags, Floats, Ints
from edge.core.clock import Clock
from edge.core.event_time import SKEW_S, TimeBase
from edge.core.events import COMMANDS, Event
from edge.core.lives import MAX_MACHINES
from edge.core.machine_index import NO_ROOM
from edge.core.readings import Readings
from edge.core.rows import Rows
from edge.engine.commands import Orders
from edge.engine.detector_state import Memory
from edge.engine.group_batch import Recall, visits
from edge.engine.groups import Group, Groups
from edge.engine.maintenance_events import Reports
from edge.engine.run_detector import Outcome, merged, watch
from edge.engine.state import State
from edge.engine.step import Step
from edge.scorecard.scorecard import Marks, Scorecard


class Engine:
    def __init__(
        self,
        groups: Sequence[Group],
        time_base: TimeBase,
        state: State | None = None,
        recall: Recall = lambda machines, since: (),
        max_machines: int = MAX_MACHINES,
        listener: str | None = None,
    ) -> None:
        """`listener` names the alerts of many machines. Without one, none is silent."""
        self.time_base, self._max_machines = time_base, max_machines
        self.state = state = state or State(Memory.blank(groups))
        self.groups = Groups(groups, state.fleet.names)
        state.marks = {k: state.marks.get(k) or Marks() for k in GRADED if k in self.groups.kinds}
        state.grow()
        self.scorecard = Scorecard(
            state.ledgers, state.marks, state.timeline, time_base, self.groups.horizons
        )
        clock = Clock(time_base.wall)
        self.episodes = {
            kind: Episodes(kind, board, self.scorecard, state.fleet.names, state.timeline, clock)
            for kind, board in state.boards.items()
        }
        self._orders = Orders(state, self.episodes, time_base.wall)
        self._reports = Reports(
            state, self.episodes, self.scorecard, self.groups, time_base, recall
        )
        self._listener, self._roll_call, self._crowd = listener, None, None
        if listener:
            silent = self.episodes[SILENT]
            self._roll_call = RollCall(listener, state, self.scorecard, silent, clock)
            self._crowd = Crowd(listener, state, self.episodes[SENSOR])
        self._reconfigured = True

    def step(
        self, readings: Readings, events: Sequence[Event], now: float, listened_s: float = 0.0
    ) -> Step:
        """Events go first, so that one batch never scores a new life with the old one's memory.

        `listened_s` is how long, since the last step, a reading would have been heard.
        """
        state = self.state
        state.timeline.now = now
        state.silence.ticks += listened_s if self._roll_call else 0
        machine = self.register(readings.names)[readings.machine]
        self._end_unwatched()
        refusals, reported = self._take(events)

        refused = machine == NO_ROOM
        no_room = readings.take(refused)
        if len(no_room):
            readings, machine = readings.take(~refused), machine[~refused]
        repeat = state.duplicates.find(machine, readings.time, readings.signals, readings.values)
        if duplicates := int(repeat.sum()):
            readings, machine = readings.take(~repeat), machine[~repeat]
        state.readings += len(readings)
        state.retired[machine] = False

        time = np.where(np.isnan(readings.time), now, readings.time)
        arrived = Rows(machine, np.empty_like(machine), time, readings.signals, readings.values)
        arrived = arrived.by_machine()
        if self._roll_call and len(arrived):
            self._roll_call.hear(arrived)
        settled = state.timeline.place(arrived, self.time_base, now)
        self.scorecard.restart(settled.restarts)
        self._orders.lapse(settled.restarts)

        alive, rows, fresh, life_start = state.memory.admit(settled.rows, self.scorecard.lives)
        step = Step(
            readings, duplicates, no_room, refusals, settled, alive, np.ones(len(rows), bool)
        )
        self._judge(rows, fresh, life_start, step)
        self._conclude(step, reported, rows.machine)
        return step

    def is_due(self, now: float, listened_s: float) -> bool:
        """Whether time alone calls for a step."""
        silence = self.state.silence
        return (
            self._reconfigured
            or (self._roll_call is not None and silence.ticks + listened_s >= silence.look_at)
            or any(episodes.off_shelf(now) for episodes in self.episodes.values())
        )

    def gather(
        self, arrivals: Arrivals | None, tick_s: float, max_signals: int, now: float
    ) -> Assembled:
        """Takes single values, and time. The rows that come of them are for `step`."""
        intake, duplicates, no_room = self.state.intake, 0, []
        if arrivals:
            numbers, values = self.register(arrivals.names), arrivals.values
            no_room = [arrivals.names[place] for place in np.flatnonzero(numbers == NO_ROOM)]
            max_age = np.where(np.isnan(values.max_age), self.time_base.slack, values.max_age)
            max_age = np.broadcast_to(max_age, len(values))
            values = replace(values, machine=numbers[values.machine], max_age=max_age)
            values = values.take(values.machine != NO_ROOM) if no_room else values
            duplicates = intake.admit(values, arrivals.wait_s, now)
        # A held value stamped further ahead than this gives way to the next.
        trusted = now + SKEW_S if self.time_base.wall else -np.inf  # a counter may restart
        gathered = intake.release(tick_s, self.state.fleet.names, trusted, max_signals)
        return replace(gathered, duplicates=duplicates, no_room=no_room)

    def register(self, names: list[str]) -> Ints:
        known = len(self.state.fleet)
        numbers = self.state.fleet.register(names, self._max_machines)
        if len(self.state.fleet) > known:
            self.state.grow()
        return numbers

    def clock_of(self, name: str) -> float:
        """A machine's latest stamp; -inf if it has sent no reading."""
        machine = self.state.fleet.number(name)
        return -np.inf if machine == NO_ROOM else float(self.state.timeline.clock[machine])

    def _judge(self, rows: Rows, fresh: Flags, life_start: Floats, step: Step) -> None:
        state = self.state
        parts: dict[str, list[tuple[Outcome, Ints | slice]]] = {k: [] for k in self.groups.kinds}
        for visit, part in visits(rows, fresh, life_start, self.groups, state, state.memory):
            step.working[part] = visit.shift.working
            step.unsure += visit.shift.unsure
            visit.segments.store(~visit.shift.working, state.stopped)
            for detector in visit.group.detectors:
                outcome = watch(detector, visit, self.episodes[detector.kind])
                parts[detector.kind].append((outcome, part))
        for kind, found in parts.items():
            step.outcomes[kind] = outcome = merged(found, len(rows))
            if kind in state.marks:
                self.scorecard.count(kind, rows, outcome.score, outcome.high)

    def _conclude(self, step: Step, reported: set[int], heard: Ints) -> None:
        state, orders = self.state, self._orders
        if self._roll_call and state.silence.ticks >= state.silence.look_at:
            step.touched += self._roll_call.call().tolist()
        changed, restarted = {}, {restart.machine for restart in step.placed.restarts}
        for kind, episodes in self.episodes.items():
            if kind in self.groups.kinds:
                self._reports.announce_ends(episodes, reported, step.placed.rows.machine)
            if kind == SENSOR and self._crowd:
                self._crowd.tell()
            for machine in episodes.off_shelf(state.timeline.now):
                episodes.shelve(machine, -np.inf, -np.inf)
            step.alerts += episodes.alerts
            changed[kind] = episodes.changed | reported | restarted
            episodes.alerts, episodes.changed = [], set()
        self.scorecard.regrade(changed, heard)
        step.touched += [*reported, *orders.touched]
        step.retired, orders.touched, orders.retired = orders.retired, [], []

    def _end_unwatched(self) -> None:
        """After a change of config, no alert may stay open that nothing would ever clear."""
        if not self._reconfigured:
            return
        self._reconfigured = False
        for kind, episodes in self.episodes.items():
            machines = np.flatnonzero(episodes.board.told)
            watched = np.full(len(machines), kind == SILENT and self._roll_call is not None)
            for group, part in self.groups.split(machines):
                watched[part] |= any(detector.kind == kind for detector in group.detectors)
            # An alert of many, from when the gateway had another name.
            ours = self.state.fleet.number(self._listener or "")
            watched &= (self.state.timeline.clock[machines] > -np.inf) | (machines == ours)
            for machine in machines[~watched].tolist():
                episodes.withdraw(machine, "this is no longer watched")
        if not self._listener:
            self.episodes[SENSOR].unfold()
            self.state.silence.stands[:] = HEARD

    def _take(self, events: Sequence[Event]) -> tuple[list[str | None], set[int]]:
        if not events:
            return [], set()
        reports = [event for event in events if event.kind not in COMMANDS]
        numbers = self.register([event.machine for event in reports]).tolist()
        objections, reported = self._reports.enter(numbers, reports)
        if self._roll_call:
            self._roll_call.look_soon()
        answers = iter(objections)
        refusals = [self._orders.obey(e) if e.kind in COMMANDS else next(answers) for e in events]
        return refusals, reported
