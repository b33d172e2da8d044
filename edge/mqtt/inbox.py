"""Messages that have arrived and are not yet dealt with, as columns."""

from array import array
from bisect import bisect
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate, compress
from operator import length_hint


class Withheld(Enum):
    """Stands in for a payload that is not to be decoded."""

    TOO_LARGE = "too_large"
    RETAINED = "retained"
    POISON = "poison"  # it crashes the decoder


class Retained(bytes):
    """The payload of a retained message, for a client that wants those."""


@dataclass(slots=True)
class Inbox:
    topics: list[bytes] = field(default_factory=list)
    payloads: list[bytes | Withheld] = field(default_factory=list)
    # Empty at QoS 0 or once acknowledged, and None once the connection that it came on is gone.
    packet_ids: list[bytes | None] = field(default_factory=list)
    arrived: array[float] = field(default_factory=lambda: array("d"))  # on the wall clock
    # The topics with a message that is marked as sent before.
    redelivered: set[bytes] = field(default_factory=set)
    journalled: int = 0  # this many of the oldest are stored, and have been acknowledged
    keeps_retained: bool = False
    # Messages on this topic go to `probes` instead, each with its place among the new messages.
    probe_topic: bytes | None = None
    probes: list[tuple[bytes | Withheld, int]] = field(default_factory=list)
    size: int = 0  # roughly, in bytes

    def __len__(self) -> int:
        return len(self.topics)

    @property
    def unacknowledged(self) -> int:
        return len(self) - self.packet_ids.count(b"")

    def note_arrival(self, now: float) -> None:
        """Of the messages that have just been added."""
        self.arrived.extend(array("d", [now]) * (len(self) - len(self.arrived)))

    def batch(self, max_count: int, max_bytes: int) -> int:
        """How many of the oldest messages make one batch."""
        count = min(len(self), max_count)
        if self.size > max_bytes:
            sizes = list(accumulate(map(length_hint, self.payloads[:count])))
            count = min(count, bisect(sizes, max_bytes) + 1)
        return max(count, self.journalled)

    def note_journalled(self, count: int) -> list[bytes]:
        """The oldest `count` are now stored. Returns the ids to acknowledge."""
        to_acknowledge = list(filter(None, self.packet_ids[self.journalled : count]))
        self.packet_ids[self.journalled : count] = [b""] * (count - self.journalled)
        self.journalled = count
        return to_acknowledge

    def remove(self, count: int) -> list[bytes]:
        """Drops the oldest messages, and returns the ids to acknowledge."""
        to_acknowledge = list(filter(None, self.packet_ids[:count]))
        del self.topics[:count], self.payloads[:count], self.packet_ids[:count]
        del self.arrived[:count]
        self.journalled = max(self.journalled - count, 0)
        if not self.topics:
            self.redelivered.clear()
        self._measure()
        return to_acknowledge

    def drop_unacknowledged(self, keep: int) -> None:
        """Past the oldest `keep`, drops what a lost connection's broker will send again."""
        if None in self.packet_ids[keep:]:
            kept = [n < keep or id_ is not None for n, id_ in enumerate(self.packet_ids)]
            self.topics[:] = compress(self.topics, kept)
            self.payloads[:] = compress(self.payloads, kept)
            self.packet_ids[:] = compress(self.packet_ids, kept)
            self.arrived = array("d", compress(self.arrived, kept))
            self._measure()

    def void_ids(self) -> None:
        """Forgets the packet ids: on a new connection they would acknowledge other messages."""
        self.packet_ids = [id_ if id_ == b"" else None for id_ in self.packet_ids]

    def _measure(self) -> None:
        self.size = sum(map(length_hint, self.payloads))
