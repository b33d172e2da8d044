"""What has been reported about one machine, and where its clock restarted."""

import math
from dataclasses import dataclass, field, replace

import msgspec

from edge.core.event_time import Restart, TimeBase
from edge.core.events import Event
from edge.core.lives import LifeEnd, life_ends_of

MAX_EVENTS = 10_000


@dataclass(slots=True)
class EventLog:
    events: dict[str, Event] = field(default_factory=dict)  # by key
    last_stamps: list[float] = field(default_factory=list)  # of the clock epochs that are over
    # Where a wall clock was set anew. Its stamps, unlike a counter's, tell an event's clock epoch.
    set_at: list[float] = field(default_factory=list)

    def restart(self, restart: Restart, time_base: TimeBase) -> None:
        self.last_stamps.append(restart.last_stamp)
        if time_base.wall:
            self.set_at.append(restart.next_stamp)

    def add(self, event: Event, latest: float) -> str | None:
        """Stores a report, or says why not. `latest` is a little past the machine's clock."""
        if event.kind == "withdraw":
            return None if self.events.pop(event.key, None) else f"no event has the id {event.id!r}"
        if event.clock_epoch is None:
            epoch = 0 if self.set_at else self._counter_epoch(event, latest)
            event = msgspec.structs.replace(event, clock_epoch=epoch)
        if len(self.events) >= MAX_EVENTS and event.key not in self.events:
            return f"the machine has {MAX_EVENTS} events already; withdraw old ones"
        self.events[event.key] = event
        return None

    def reports(self, clock_epoch: int) -> list[Event]:
        return self.by_clock_epoch().get(clock_epoch, [])

    def by_clock_epoch(self) -> dict[int, list[Event]]:
        reports: dict[int, list[Event]] = {}
        for event in self.events.values():
            epoch = event.clock_epoch or sum(stamp <= (event.time or 0) for stamp in self.set_at)
            reports.setdefault(epoch, []).append(event)
        return reports

    def life_ends(self, clock_epoch: int, reports: list[Event] | None = None) -> list[LifeEnd]:
        """From `reports`, or else from all of the clock epoch's."""
        ends = life_ends_of(self.reports(clock_epoch) if reports is None else reports)
        if clock_epoch < len(self.last_stamps):
            last = self.last_stamps[clock_epoch]
            if not ends or ends[-1].until < last:
                ends.append(LifeEnd(last, last, reported=False))
            # Whatever a clock epoch holds beyond its end was stamped by a clock gone wrong.
            ends[-1] = replace(ends[-1], until=math.inf)
        return ends

    def _counter_epoch(self, event: Event, latest: float) -> int:
        epoch, earlier, time = len(self.last_stamps), self.events.get(event.key), event.time or 0
        if earlier and earlier.time == time:
            return earlier.clock_epoch or 0
        # A work order can come after the counter has restarted, or come again.
        if epoch and abs(time - self.last_stamps[-1]) < time - latest:
            return epoch - 1
        return epoch
