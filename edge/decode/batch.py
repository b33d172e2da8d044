"""One source's messages within a batch, and which of them have been refused."""

from collections.abc import Callable
from functools import cache

import numpy as np

from edge.core.arrays import Flags, Ints
from edge.decode.json_path import Items
from edge.decode.rejects import Cause, Refused, Reject

Heard = tuple[bytes, dict[str, str]]  # a topic, and what the source's pattern captured of it
Detail = str | Callable[[int], str]


class Batch:
    """Refuses each message at most once, however many of its items are at fault."""

    def __init__(
        self, heard: list[Heard], payloads: list[bytes], on_reject: Callable[[Reject], None]
    ) -> None:
        self.heard, self.payloads, self._on_reject = heard, payloads, on_reject
        self._refused: set[int] = set()
        self.says_null = cache(lambda message: b"null" in payloads[message])

    def refuse(self, message: int, why: Refused) -> None:
        if message not in self._refused:
            self._refused.add(message)
            topic, payload = self.heard[message][0], self.payloads[message]
            self._on_reject(Reject.of(topic, payload, why.cause, why.detail))

    def require(
        self, items: Items, wanted: Flags, fit: Flags, cause: Cause, detail: Detail
    ) -> Flags:
        """The wanted items that fit. `detail` is text, or makes it from an item's number."""
        faulty: Ints = np.flatnonzero(wanted & ~fit)
        if len(faulty):
            for item in faulty[np.unique(items.message[faulty], return_index=True)[1]].tolist():
                text = detail(item) if callable(detail) else detail
                self.refuse(int(items.message[item]), Refused(cause, text))
        return wanted & fit
