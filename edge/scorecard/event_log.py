"""One machine's record: what was reported about it, and what was raised."""

import math
from dataclasses import dataclass, field, replace

import msgspec

from edge.core.event_time import Pace, Restart
from edge.core.events import Event
from edge.core.lives import Ending, endings_of
from edge.scorecard.alert_level import Episode

MAX_EVENTS = 10_000


@dataclass(slots=True)
class Ledger:
    events: dict[str, Event] = field(default_factory=dict)  # by key
    episodes: dict[str, list[Episode]] = field(default_factory=dict)  # by kind, in time order
    last_stamps: list[float] = field(default_factory=list)  # of the laps that are over
    # Where a wall clock was set anew. Its stamps, unlike a counter's, tell an event's lap.
    set_at: list[float] = field(default_factory=list)

    def restart(self, restart: Restart, pace: Pace) -> None:
        self.last_stamps.append(restart.last_stamp)
        if pace.wall:
            self.set_at.append(restart.next_stamp)

    def enter(self, event: Event, within_reach: float) -> str | None:
        """Files a report, or says why not. `within_reach` is a little past the machine's clock."""
        if event.kind == "withdraw":
            return None if self.events.pop(event.key, None) else f"no event has the id {event.id!r}"
        if event.lap is None:
            lap = 0 if self.set_at else self._counter_lap(event, within_reach)
            event = msgspec.structs.replace(event, lap=lap)
        if len(self.events) >= MAX_EVENTS and event.key not in self.events:
            return f"the machine has {MAX_EVENTS} events already; withdraw old ones"
        self.events[event.key] = event
        return None

    def reports(self, lap: int) -> list[Event]:
        return self.by_lap().get(lap, [])

    def by_lap(self) -> dict[int, list[Event]]:
        laps: dict[int, list[Event]] = {}
        for event in self.events.values():
            lap = event.lap or sum(stamp <= (event.time or 0) for stamp in self.set_at)
            laps.setdefault(lap, []).append(event)
        return laps

    def endings(self, lap: int, reports: list[Event] | None = None) -> list[Ending]:
        """From `reports`, or else from all of the lap's."""
        endings = endings_of(self.reports(lap) if reports is None else reports)
        if lap < len(self.last_stamps):
            last = self.last_stamps[lap]
            if not endings or endings[-1].until < last:
                endings.append(Ending(last, last, reported=False))
            # Whatever a lap holds beyond its end was stamped by a clock gone wrong.
            endings[-1] = replace(endings[-1], until=math.inf)
        return endings

    def _counter_lap(self, event: Event, within_reach: float) -> int:
        lap, earlier, time = len(self.last_stamps), self.events.get(event.key), event.time or 0
        if earlier and earlier.time == time:
            return earlier.lap or 0
        # A work order can come after the counter has restarted, or come again.
        if lap and abs(time - self.last_stamps[-1]) < time - within_reach:
            return lap - 1
        return lap
