"""What operators tell the gateway to do: acknowledge, shelve, relearn and retire."""

from collections.abc import Mapping

import numpy as np

from edge.alerting.lifecycle import NO_SHELF, AlertLifecycle, Shelf
from edge.core.arrays import Ints
from edge.core.event_time import SKEW_S
from edge.core.events import Event
from edge.engine.detection import RELEARNING
from edge.engine.dispatcher import Dispatcher

_YEAR_S = 365 * 86_400


class Commands:
    def __init__(
        self, dispatcher: Dispatcher, lifecycles: Mapping[str, AlertLifecycle], wall: bool
    ) -> None:
        self._dispatcher, self._state = dispatcher, dispatcher.state
        self._lifecycles, self._wall = lifecycles, wall
        self.touched: list[int] = []  # the engine collects these two after each step
        self.retired: list[str] = []

    def apply(self, command: Event) -> str | None:
        """Returns why it could not be done, if so."""
        # A mistyped pattern must not wipe out a plant.
        machines = self._state.fleet.named(command.machine, patterns=command.kind != "retire")
        if not len(machines):
            return f"no machine is named {command.machine!r}"
        self.touched += machines.tolist()
        if command.kind == "ack":
            return self._acknowledge(command, machines.tolist())
        if command.kind == "shelve":
            return self._shelve(command, machines.tolist())
        if command.kind == "rename":
            return "rename is not supported"
        if command.kind != "note":  # which is only stored
            (self._relearn if command.kind == "relearn" else self._retire)(machines)
        return None

    def _open(self, command: Event, machines: list[int]) -> list[tuple[AlertLifecycle, int]]:
        """The alert that the command names, or else all of these machines'."""
        return [
            (lifecycle, machine)
            for lifecycle in self._lifecycles.values()
            for machine in machines
            if lifecycle.state.publishes and (alert := lifecycle.state.open.get(machine))
            if command.alert in (None, alert.id)
        ]

    def _acknowledge(self, command: Event, machines: list[int]) -> str | None:
        found = self._open(command, machines)
        for lifecycle, machine in found:
            lifecycle.acknowledge(machine)
        return None if found else _no_alert(command)

    def _shelve(self, command: Event, machines: list[int]) -> str | None:
        _, wall_end = shelf = self._shelf(command)
        if wall_end == np.inf:
            # Only a machine's own clock ends such a shelf, and the gateway's name has none.
            clock = self._state.timeline.clock
            machines = [machine for machine in machines if clock[machine] > -np.inf]
            if not machines:
                return "it has sent no reading; shelve it until a date that is yet to come"
            if self._wall and 0 < (command.until or 0) < _YEAR_S < clock[machines].min():
                return "until is a bare number, but the clock is wall time; give a time, or 8h"
        if not command.alert:
            for lifecycle in self._lifecycles.values():
                lifecycle.shelve(machines, shelf)
            return None
        found = self._open(command, machines)
        for lifecycle, machine in found:
            lifecycle.shelve([machine], shelf)
        return None if found else _no_alert(command)

    def _shelf(self, command: Event) -> Shelf:
        until = command.until or 0.0
        if not self._wall:
            return (np.inf, until) if command.dated else (until, np.inf)
        # A time long past is of a replay, in which only the machine's own clock gets there.
        return until, until if until > self._state.timeline.now - SKEW_S else np.inf

    def _relearn(self, machines: Ints) -> None:
        state, timeline = self._state, self._state.timeline
        self._dispatcher.relearn(machines)
        state.relearned[machines] = np.c_[timeline.clock_epoch[machines], timeline.clock[machines]]
        for name, detector in self._dispatcher.groups.detectors.items():
            if detector.relearns:
                lifecycle, latest = self._lifecycles[name], state.latest[name]
                for machine in machines[lifecycle.state.alarm.firing[machines]].tolist():
                    lifecycle.cancel(machine, RELEARNING)
                lifecycle.restart_delays(machines)
                latest.score[machines], latest.learning[machines] = np.nan, True

    def _retire(self, machines: Ints) -> None:
        """Its part in the scorecard stays. A new reading brings it back, to learn anew."""
        state, machine = self._state, int(machines[0])
        for lifecycle in self._lifecycles.values():
            lifecycle.cancel(machine, "it was retired")
            lifecycle.shelve([machine], NO_SHELF)
        for latest in state.latest.values():
            latest.score[machine] = np.nan
        self._relearn(machines)
        state.store.reset(state.store.tables, machines, state.channels.of(machines))
        state.staleness.forget(machine)
        state.retired[machine] = True
        self.retired.append(state.fleet.names[machine])


def _no_alert(command: Event) -> str:
    return "it has no open alert" + (f" with the id {command.alert!r}" if command.alert else "")
