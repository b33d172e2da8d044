"""What is known of each Sparkplug node and device since its birth, within stated limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edge.config.sources import Source
from edge.core.patterns import MAX_MATCHED_CHARS, Template
from edge.core.topics import MAX_ID_CHARS
from edge.decode.rejects import Cause, RejectError
from edge.decode.source_rules import SourceRules
from edge.sparkplug.sequence import NodeKey
from edge.sparkplug.wire_format import Reader, reader

MetricKey = bytes | int | tuple[bytes, int]  # a name, an alias, or an alias within a template

MAX_METRICS = 1_000_000  # names and aliases, over all devices; more are refused
_HOUSEKEEPING = ("Node Control/", "Device Control/", "Properties/")


@dataclass(eq=False, slots=True)
class MetricSlot:
    """One metric of a device: the machine and signal that it feeds, and how to read it."""

    name: bytes
    machine: str = ""
    signal: str | None = None
    read: Reader | None = None  # None for a metric that is of no use to us


@dataclass(eq=False, slots=True)
class Device:
    """A device's metrics. A node's own are held as a device named None."""

    node: NodeKey
    name: str | None
    born_ms: float | None = None  # if its birth was heard
    lost_aliases: bool = False  # to a gap since then
    slots: dict[MetricKey, MetricSlot] = field(default_factory=dict)
    last_ms: float = 0.0
    # The latest message's metrics. While the next ones name the same, only the stamps change.
    recent_keys: Sequence[bytes | int] = ()
    recent_slots: Sequence[MetricSlot] = ()
    recent_stamps: Sequence[float] = ()
    _held_stamps: dict[MetricSlot, float] = field(default_factory=dict)

    @property
    def captures(self) -> dict[str, str | None]:
        return {"group": self.node[0], "node": self.node[1], "device": self.name}

    def held_stamps(self) -> dict[MetricSlot, float]:
        """The stamp of each held value, for the caller to read or change."""
        if self.recent_slots:
            self._held_stamps.update(zip(self.recent_slots, self.recent_stamps, strict=True))
            self.recent_keys = self.recent_slots = self.recent_stamps = ()
        return self._held_stamps


@dataclass(slots=True)
class Node:
    bd_seq: float | None = None  # bdSeq, which ties a death to its birth
    devices: dict[str | None, Device] = field(default_factory=dict)


class DeviceRegistry:
    """The nodes, by group and name, with their devices and metrics."""

    def __init__(self, source: Source, rules: SourceRules, max_devices: int) -> None:
        self.nodes: dict[NodeKey, Node] = {}
        self._rules, self._tags, self._max_devices = rules, source.tags, max_devices
        self._tag_pattern = source.tag_pattern
        self._templates = {
            key: [choice for choice in source.fields(key) if isinstance(choice, Template)]
            for key in ("machine", "signal")
        }
        self._devices = self._slots = 0

    def device(self, key: NodeKey, name: str | None) -> Device:
        node = self.nodes.get(key)
        if not (node and name in node.devices):
            if self._devices >= self._max_devices:
                detail = f"over {self._max_devices} Sparkplug nodes and devices"
                raise RejectError(Cause.TOO_MANY_MACHINES, detail)
            node = self.nodes.setdefault(key, Node())
            node.devices[name] = Device(key, name)
            self._devices += 1
        return node.devices[name]

    def has(self, device: Device) -> bool:
        """False once a death or a new birth has removed it."""
        node = self.nodes.get(device.node)
        return node is not None and node.devices.get(device.name) is device

    def machines_of(self, device: Device) -> set[str]:
        return {slot.machine for slot in device.slots.values() if slot.read}

    def stand_in(self, device: Device) -> str:
        """The machine of a device whose metrics are unknown. If they name it, the device's name."""
        machine = self._rules.machine(self._fill("machine", device.captures))
        return machine or (device.name or device.node[1])[:MAX_ID_CHARS] or "Sparkplug"

    def forget_aliases(self, device: Device) -> None:
        device.held_stamps()  # which ends the fast path's use of them
        named: dict[MetricKey, MetricSlot] = {
            key: slot for key, slot in device.slots.items() if isinstance(key, bytes)
        }
        self._slots -= len(device.slots) - len(named)
        device.lost_aliases |= len(named) < len(device.slots)
        device.slots = named

    def remove(self, key: NodeKey, name: str | None) -> list[Device]:
        """Forgets a device, or a node with all of its devices."""
        if not (node := self.nodes.get(key)):
            return []
        names = list(self.nodes.pop(key).devices) if name is None else [name]
        gone = [node.devices.pop(name) for name in names if name in node.devices]
        if not node.devices:
            self.nodes.pop(key, None)
        self._devices -= len(gone)
        self._slots -= sum(len(device.slots) for device in gone)
        return gone

    def define(
        self, device: Device, name: bytes, alias: MetricKey | None, datatype: int
    ) -> MetricSlot:
        """Registers a metric. One that maps to no signal is rejected once, and then skipped."""
        if self._slots >= MAX_METRICS:
            raise RejectError(Cause.TOO_MANY_SIGNALS, f"over {MAX_METRICS} Sparkplug metrics")
        if len(name) > MAX_MATCHED_CHARS:
            raise RejectError(Cause.BAD_TAG, f"a metric's name is over {MAX_MATCHED_CHARS} bytes")
        slot, before = MetricSlot(name), len(device.slots)
        device.slots |= dict.fromkeys([name] if alias is None else [name, alias], slot)
        self._slots += len(device.slots) - before
        text, read, rules = name.decode(errors="replace"), reader(datatype), self._rules
        if not read or text == "bdSeq" or text.startswith(_HOUSEKEEPING) or rules.ignores(text):
            return slot
        parts = self._tags.match(text) if self._tags else {}
        if parts is None:
            detail = f"the metric {text!r:.80} does not fit {self._tag_pattern}"
            raise RejectError(Cause.BAD_TAG, detail)
        captures = device.captures | {"metric": text} | parts
        machine = rules.machine(self._fill("machine", captures))
        signal = rules.signal(self._fill("signal", captures))
        if not (machine and signal):
            cause, lacking = (Cause.BAD_TAG, "signal") if machine else (Cause.NO_MACHINE, "machine")
            raise RejectError(cause, f"the metric {text!r:.80} gives no name for its {lacking}")
        if not rules.ignores(signal):
            slot.machine, slot.signal, slot.read = machine, signal, read
        return slot

    def _fill(self, key: str, captures: dict[str, str | None]) -> str | None:
        texts = (t.fill([captures.get(name) for name in t.names]) for t in self._templates[key])
        return next(filter(None, texts), None)
