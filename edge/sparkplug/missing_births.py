"""Which nodes to ask for a birth, and which machines cannot be read until one comes."""

import math
from collections.abc import Iterable
from dataclasses import replace

from edge.config.sources import Source
from edge.core.readings import Readings, Unreadable, no_readings
from edge.sparkplug.devices import Device, DeviceRegistry
from edge.sparkplug.sequence import NodeKey

REBIRTH_GAP_S = 0.1  # between requests to any two nodes
_BIRTH_TAKES_S = 3.0


class MissingBirths:
    def __init__(self, source: Source, registry: DeviceRegistry, max_nodes: int) -> None:
        self._source, self._registry, self._max_nodes = source, registry, max_nodes
        self.to_ask: dict[NodeKey, None] = {}  # oldest first
        self._due_at: dict[Device, float] = {}  # unreadable, but a birth may yet come in time
        self._overdue: set[Device] = set()
        self._news: dict[str, Unreadable | None] = {}

    @property
    def due_at(self) -> float:
        return min(self._due_at.values(), default=math.inf)

    def remedy(self, node: NodeKey) -> str:
        name = "/".join(node)
        if self._source.rebirth is False:
            return f"Restart the node {name}, or remove rebirth = false so that it can be asked"
        return (
            f"The node {name} is being asked for one. If none comes, let the gateway publish to "
            f"spBv1.0/{node[0]}/NCMD/{node[1]}, or restart the node"
        )

    def ask(self, node: NodeKey, needed: bool) -> None:
        """A request is a write to the plant, so by default it is made only if `needed`."""
        allowed = needed if self._source.rebirth is None else self._source.rebirth
        if allowed and len(self.to_ask) < self._max_nodes:
            self.to_ask[node] = None

    def unreadable(self, device: Device, now: float) -> None:
        """The device has sent something, and none of its values is known."""
        if device not in self._overdue:
            # Time for its last rows to be scored, and for its turn to be asked.
            wait_s = self._source.wait_s + _BIRTH_TAKES_S
            if self._source.rebirth is not False:
                wait_s += self._source.rebirth_every_s + REBIRTH_GAP_S * len(self.to_ask)
            self._due_at[device] = min(self._due_at.get(device, math.inf), now + wait_s)
        self._report(device)

    def born(self, device: Device) -> None:
        """Said of every birth, since an alert may be open from before we started."""
        names = self._registry.machines_of(device) | {self._registry.stand_in(device)}
        self._news |= dict.fromkeys(sorted(names))

    def forget(self, devices: Iterable[Device]) -> None:
        for device in devices:
            self._due_at.pop(device, None)
            self._overdue.discard(device)

    def take(self, now: float) -> Readings | None:
        """What the engine has yet to be told, in a batch that has no rows."""
        for device in [device for device, due_at in self._due_at.items() if due_at <= now]:
            del self._due_at[device]
            if not device.held_stamps():
                self._overdue.add(device)
                self._report(device)
        news, self._news = self._news, {}
        return replace(no_readings(), unreadable=news) if news else None

    def _report(self, device: Device) -> None:
        names = self._registry.machines_of(device)
        if device.born_ms is None:
            names, cause = names or {self._registry.stand_in(device)}, "was not heard"
        else:
            cause = "may have changed in a message that was lost"
        why = f"the Sparkplug birth that defines its metrics {cause}. {self.remedy(device.node)}"
        self._news |= dict.fromkeys(sorted(names), Unreadable(why, device in self._overdue))
