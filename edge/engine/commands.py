"""What operators tell the gateway to do: acknowledge, shelve, relearn and retire."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge.alerting.lifecycle import Episodes
from edge.core.alerts import ANOMALY, SENSOR
from edge.core.arrays import Ints
from edge.core.event_time import SKEW_S, Restart
from edge.core.events import Event
from edge.engine.state import State

_YEAR_S = 365 * 86_400


class Orders:
    def __init__(self, state: State, episodes: Mapping[str, Episodes], wall: bool) -> None:
        self._state, self._episodes, self._wall = state, episodes, wall
        self.touched: list[int] = []  # the engine collects these two after each step
        self.retired: list[str] = []

    def obey(self, order: Event) -> str | None:
        """Returns why it could not be done, if so."""
        fleet = self._state.fleet
        # A mistyped pattern must not wipe out a plant.
        machines = fleet.named(order.machine, patterns=order.kind != "retire")
        if not len(machines):
            return f"no machine is named {order.machine!r}"
        self.touched += machines.tolist()
        if order.kind == "relearn":
            self._relearn(machines, "it is learning its normal again")
        elif order.kind == "retire":
            self._retire(int(machines[0]))
        else:
            return self._attend(order, machines.tolist())
        return None

    def lapse(self, restarts: Sequence[Restart]) -> None:
        """A shelf until a count ends with that counter's run, or every later run would have it."""
        for restart in restarts:
            for episodes in self._episodes.values():
                if (shelf := episodes.board.shelf[restart.machine])[1] == np.inf:
                    shelf[:] = -np.inf

    def _attend(self, order: Event, machines: list[int]) -> str | None:
        """The alert that the order names, or else all of these machines'."""
        if order.kind == "shelve" and self._shelf(order)[1] == np.inf:
            # Only a machine's own clock ends such a shelf, and the gateway's name has none.
            clock = self._state.timeline.clock
            machines = [machine for machine in machines if clock[machine] > -np.inf]
            if not machines:
                return "it has sent no reading; shelve it until a date that is yet to come"
            if self._wall and 0 < (order.until or 0) < _YEAR_S < clock[machines].min():
                return "until is a bare number, but the clock is wall time; give a time, or 8h"
        found = [
            (episodes, machine)
            for episodes in self._episodes.values()
            for machine in machines
            if (alert := episodes.board.open.get(machine))
            if order.alert in (None, alert.id)
        ]
        if not found and order.alert:
            return f"it has no open alert with the id {order.alert!r}"
        if order.kind == "ack":
            for episodes, machine in found:
                episodes.acknowledge(machine)
            return None if found else "it has no open alert"
        shelf = self._shelf(order)
        if not order.alert:
            for episodes in self._episodes.values():
                episodes.board.shelf[machines] = shelf
        for episodes, machine in found:
            episodes.shelve(machine, *shelf)
        return None

    def _shelf(self, order: Event) -> tuple[float, float]:
        until = order.until or 0.0
        if not self._wall:
            return (np.inf, until) if order.dated else (until, np.inf)
        # A time long past is of a replay, in which only the machine's own clock gets there.
        return until, until if until > self._state.timeline.now - SKEW_S else np.inf

    def _relearn(self, machines: Ints, why: str) -> None:
        state = self._state
        state.memory.unlearn(machines, state.channels.of(machines))
        timeline = state.timeline
        state.relearned[machines] = np.c_[timeline.clock_epoch[machines], timeline.clock[machines]]
        for episodes in (self._episodes[ANOMALY], self._episodes[SENSOR]):
            board = episodes.board
            for machine in machines[board.alarm.firing[machines]].tolist():
                episodes.withdraw(machine, why)
            board.score[machines], board.learning[machines] = np.nan, episodes.kind == ANOMALY
            board.alarm.side[machines] = 0

    def _retire(self, machine: int) -> None:
        """Its part in the scorecard stays. A new reading brings it back, to learn anew."""
        state = self._state
        for episodes in self._episodes.values():
            episodes.withdraw(machine, "it was retired")
            episodes.board.score[machine], episodes.board.shelf[machine] = np.nan, -np.inf
        one = np.array([machine])
        self._relearn(one, "it was retired")
        state.memory.forget(one, state.channels.of(one), state.memory.life[one])
        state.silence.forget(machine)
        state.retired[machine] = True
        self.retired.append(state.fleet.names[machine])
