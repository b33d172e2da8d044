"""The gateway at one moment. It is all that HTTP's threads see of the engine."""

import time
from collections import Counter, defaultdict

import numpy as np

from edge.core.alerts import Alert
from edge.core.clock import Clock
from edge.core.events import Event
from edge.engine.status import MachineStatus
from edge.gateway.loop import Gateway


class FleetSnapshot:
    """Copied under the gateway's lock, so that scoring need not wait while it is worked on."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self.config = gateway, gateway.config
        self.counters, self.traffic = gateway.counters, gateway.traffic  # plain numbers, shared
        self.scorecard_totals = gateway.scorecard_cache.totals  # too dear to count unasked
        with gateway.lock:
            durable, queues = gateway.durable, gateway.publisher.queues
            state, self.clock = durable.engine.state, Clock(durable.engine.time_base.wall)
            self.pipeline, self.recording = durable.pipeline, durable.recording
            self.fleet = state.fleet  # which only grows
            self.machines = MachineStatus(durable.engine, np.arange(len(state.fleet)))
            # By kind of alert.
            self.open: dict[str, dict[int, Alert]] = defaultdict(dict)
            self.raised: Counter[str] = Counter()
            for alerts in state.alerts.values():
                if alerts.publishes:
                    self.open[alerts.kind] |= alerts.open
                    self.raised[alerts.kind] += alerts.raised
            shown = [name for name in state.graded if state.alerts[name].publishes]
            scorecard, machines = durable.engine.scorecard, len(state.fleet)
            self.alert_figures = {name: scorecard.figures(name) for name in shown}
            self.recent_figures = {name: scorecard.recent_figures(name, machines) for name in shown}
            self.recent_alerts = gateway.recent_alerts.listed(time.time())
            self.recent_counts = gateway.recent_alerts.counts()
            self.drift, self.values_waiting = gateway.drift.shares(), len(state.buffer)
            self.queued = {name: len(queue) for name, queue in queues.items()}
            self.dropped = {name: queue.dropped for name, queue in queues.items()}
            self.queued["inbox"], self.subscribed = gateway.waiting, gateway.subscribed

    def events_of(self, machine: int) -> list[Event]:
        """Those of its clock epoch. They are fetched now, as a whole fleet's are dear to copy."""
        with self._gateway.lock:
            log = self._gateway.durable.engine.state.logs.get(machine)
            return log.reports(int(self.machines.clock_epoch[machine])) if log else []
