"""One machine's record: what was reported about it, and what was raised."""

from dataclasses import dataclass, field

import msgspec

from edge.events import Event
from edge.lives import Ending, endings_of
from edge.scorecard.alerts import Episode

MAX_EVENTS = 10_000


@dataclass(slots=True)
class Ledger:
    events: dict[str, Event] = field(default_factory=dict)  # by key, each with its lap
    episodes: dict[str, list[Episode]] = field(default_factory=dict)  # by kind, in time order
    last_stamps: list[float] = field(default_factory=list)  # of the laps that are over

    def enter(self, event: Event, clock: float) -> str | None:
        """Files a report. Returns why not, if it cannot be."""
        if event.kind == "withdraw":
            return None if self.events.pop(event.key, None) else f"no event has the id {event.id!r}"
        if event.lap is None:
            event = msgspec.structs.replace(event, lap=self._lap_of(event, clock))
        if len(self.events) >= MAX_EVENTS and event.key not in self.events:
            return f"the machine has {MAX_EVENTS} events already; withdraw old ones"
        self.events[event.key] = event
        return None

    def laps(self) -> range:
        reported = (event.lap or 0 for event in self.events.values())
        return range(max(len(self.last_stamps), *reported, 0) + 1)

    def reports(self, lap: int) -> list[Event]:
        return [event for event in self.events.values() if event.lap == lap]

    def endings(self, lap: int) -> list[Ending]:
        over = lap < len(self.last_stamps)
        return endings_of(self.reports(lap), self.last_stamps[lap] if over else None)

    def _lap_of(self, event: Event, clock: float) -> int:
        lap, earlier = len(self.last_stamps), self.events.get(event.key)
        if earlier and earlier.time == event.time:
            return earlier.lap or 0
        # A work order can come after the counter has restarted, or after the clock was set.
        if lap and event.time is not None:
            before = self.last_stamps[-1]
            if abs(event.time - before) < event.time - clock:
                return lap - 1
        return lap
