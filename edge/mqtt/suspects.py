"""Finds the message that makes a broker drop the connection.

No broker says which it was, and on MQTT 3.1.1 none says why. So what was unconfirmed at a drop is
sent again one at a time, and a message is blamed when it brings a connection down alone.
"""

import math
from collections.abc import Sequence

from edge.mqtt.reasons import ABOUT_A_MESSAGE, VAGUE, BrokerReason

_MAX_SUSPECTS = 20  # a broker works in order, so the cause is among the oldest unconfirmed
_UNEXPLAINED_DROPS = 2  # a single one may have been the network
_WARY_S = 600.0


class Suspects:
    def __init__(self) -> None:
        self.strikes: dict[str, int] = {}  # by topic; those here are sent alone
        self._dropped_at = self._wary_until = -math.inf

    def wary(self, now: float) -> bool:
        """Whether to send everything at QoS 1, since a cause sent at QoS 0 leaves no trace."""
        return now < self._wary_until

    def dropped(self, unconfirmed: Sequence[str], reason: BrokerReason | None, now: float) -> bool:
        """Takes the topics that were in flight. True if there was one, and it is to blame."""
        explained = reason is not None and reason.code in ABOUT_A_MESSAGE
        if reason and not explained and reason.code not in VAGUE:
            return False
        if explained or now - self._dropped_at < _WARY_S:
            self._wary_until = now + _WARY_S
        self._dropped_at = now
        if len(unconfirmed) == 1 and (topic := unconfirmed[0]) in self.strikes:
            self.strikes[topic] += 1
            return explained or self.strikes[topic] >= _UNEXPLAINED_DROPS
        self.strikes |= dict.fromkeys(unconfirmed[:_MAX_SUSPECTS], 0)
        return False

    def retry(self, topic: str) -> None:
        """It was blamed before, so one more drop settles it."""
        self.strikes[topic] = _UNEXPLAINED_DROPS

    def clear(self) -> None:
        """The broker was away, which explains the drops."""
        self.strikes.clear()
        self._dropped_at = -math.inf
