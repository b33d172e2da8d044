"""Messages that have arrived and are not yet acknowledged, as columns."""

from bisect import bisect
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate
from operator import length_hint


class Withheld(Enum):
    """Stands in for a payload that is not to be decoded."""

    TOO_LARGE = "too_large"
    RETAINED = "retained"


@dataclass(slots=True)
class Inbox:
    topics: list[bytes] = field(default_factory=list)
    payloads: list[bytes | Withheld] = field(default_factory=list)
    packet_ids: list[bytes] = field(default_factory=list)  # empty where no acknowledgement is owed
    size: int = 0  # roughly, in bytes

    def __len__(self) -> int:
        return len(self.topics)

    def batch(self, max_count: int, max_bytes: int) -> int:
        """How many of the oldest messages make one batch."""
        count = min(len(self), max_count)
        if self.size > max_bytes:
            sizes = list(accumulate(map(length_hint, self.payloads[:count])))
            count = min(count, bisect(sizes, max_bytes) + 1)
        return count

    def remove(self, count: int) -> list[bytes]:
        """Drops the oldest messages, and returns the ids to acknowledge."""
        owed = list(filter(None, self.packet_ids[:count]))
        self._delete(slice(count))
        return owed

    def truncate(self, count: int) -> None:
        """Drops all but the oldest messages, unacknowledged."""
        self._delete(slice(count, None))

    def void_ids(self) -> None:
        """On another connection the same ids would acknowledge other messages."""
        self.packet_ids = [b""] * len(self)

    def _delete(self, span: slice) -> None:
        del self.topics[span], self.payloads[span], self.packet_ids[span]
        self.size = sum(map(length_hint, self.payloads))
