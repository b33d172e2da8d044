"""Keeps publishing within a cloud broker's quotas, past which it discards messages."""

import hashlib
import math

from edge.config.quotas import Quotas

_BURST_S = 0.1  # this much of a second's quota may go at once
_HEADROOM = 0.8  # the burst comes on top, and the network may bunch messages up


class Throttle:
    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas
        # So that the largest packet still fits on top of a second's worth.
        self._bytes_per_s = (quotas.bytes_per_s - quotas.packet_bytes) * _HEADROOM
        self._paid_at = -math.inf  # when all that was sent is within the rates
        self._retained_until: dict[str, float] = {}  # by topic, the oldest first

    def allows(self, topic: str, now: float) -> bool:
        return now >= max(self._paid_at - _BURST_S, self._retained_until.get(topic, now))

    def sent(self, topic: str, size: int, retain: bool, now: float) -> None:
        quotas, until = self._quotas, self._retained_until
        cost_s = max(1 / (quotas.publishes_per_s * _HEADROOM), size / self._bytes_per_s)
        self._paid_at = max(self._paid_at, now) + cost_s
        while until and until[oldest := next(iter(until))] <= now:
            del until[oldest]
        if retain and quotas.retained_gap_s:
            until[topic] = now + quotas.retained_gap_s / _HEADROOM


def abbreviated(topic: str, most_bytes: int) -> str:
    """The topic within that length. Its longest level is cut, and a hash keeps it distinct."""
    if (excess := len(topic.encode()) - most_bytes) <= 0:
        return topic
    levels = [level.encode() for level in topic.split("/")]
    longest = max(levels, key=len)
    mark = f"~{hashlib.sha256(longest).hexdigest()[:12]}".encode()
    levels[levels.index(longest)] = longest[: -excess - len(mark)] + mark
    return b"/".join(levels).decode(errors="ignore")
