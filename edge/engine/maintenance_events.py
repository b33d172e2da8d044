"""Takes in reported failures, repairs and inspections, and clears the alerts that they end."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from edge.alerting.lifecycle import AlertLifecycle
from edge.core.arrays import Ints
from edge.core.events import Event
from edge.core.lives import series_id_of
from edge.core.machine_index import NO_ROOM
from edge.engine.dispatcher import Dispatcher
from edge.scorecard.event_log import MaintenanceLog


class MaintenanceEvents:
    def __init__(
        self, dispatcher: Dispatcher, lifecycles: Mapping[str, AlertLifecycle], log: MaintenanceLog
    ) -> None:
        self._dispatcher, self._state = dispatcher, dispatcher.state
        self._lifecycles, self._log = lifecycles, log

    def add(self, numbers: list[int], events: Sequence[Event]) -> list[str | None]:
        """Takes each event's machine number. Returns why each was refused, if it was."""
        machines = np.array(sorted(set(numbers) - {NO_ROOM}), np.int64)
        with self.editing(machines):
            pairs = zip(numbers, events, strict=True)
            refusals = [self._objection(*pair) or self._log.add(*pair) for pair in pairs]
        for lifecycle in self._lifecycles.values():
            for machine in machines[lifecycle.state.alarm.firing[machines]].tolist():
                end, clock = lifecycle.life_end_of(machine), self._state.timeline.clock[machine]
                # Either its life is over, or the report that cleared it has been withdrawn.
                if end.time < clock if end else not lifecycle.state.rank[machine]:
                    lifecycle.cancel_for_life_end(machine)
        return refusals

    @contextmanager
    def editing(self, machines: Ints) -> Iterator[None]:
        """Goes around any change to these machines' event logs. A late or withdrawn report moves
        the start of the life that a machine is already in, so its state is then rebuilt."""
        before = self._dispatcher.present_life(machines)
        yield
        self._log.index_lives(machines.tolist())
        moved = (self._dispatcher.present_life(machines) != before).any(axis=1)
        self._dispatcher.correct(machines[moved], before[moved])

    def announce_ends(self, lifecycle: AlertLifecycle, reported: set[int], heard: Ints) -> None:
        """Clears alerts whose life is over without waiting for a reading, which may never come."""
        alerts, timeline = lifecycle.state, self._state.timeline
        if not (alerts.open or alerts.grouped):
            return
        heard = heard[alerts.alarm.firing[heard]]
        clock = timeline.clock[heard]
        life = self._log.lives.locate(series_id_of(heard, timeline.clock_epoch[heard]), clock)
        soon = clock + self._log.time_base.slack
        ending_soon = heard[(life.ends <= soon) | (clock <= life.life_start)]
        for machine in sorted(reported.union(ending_soon.tolist())):
            end = lifecycle.life_end_of(machine) if alerts.rank[machine] else None
            if end and self._log.has_happened(machine, end.time, end.failed):
                lifecycle.announce_life_end(machine, end)

    def _objection(self, machine: int, event: Event) -> str | None:
        if machine == NO_ROOM:
            return "limits.machines is reached"
        if not self._state.retired[machine] or event.time is None:
            return None
        horizon = self._dispatcher.groups.horizons(np.array([machine]))[0]
        too_late = event.time > self._state.timeline.clock[machine] + 2 * horizon
        return "the machine was retired before that" if too_late else None
