"""Lets a stream of messages gather in the socket, as waking for each costs more than reading it.

It must never gather for so long that the broker, having sent all that it will, waits for us.
"""

import math
from operator import length_hint

from edge.mqtt.client import MqttClient

PAUSE_S = 0.2  # a stream that brings nothing for this long has paused
_MOST_UNREAD_BYTES = 1 << 16  # well within a socket's buffer, so the broker drops nothing
_SAMPLE = 20  # messages whose sizes stand for those to come


class Pacer:
    """Call `before_wait` and `after_wait` around each poll of its client."""

    def __init__(self, client: MqttClient) -> None:
        self.client = client
        self.flowing = False
        self._heard_at = -math.inf
        self._known, self._message_bytes = 0, 1

    def before_wait(self, gather: bool, now: float) -> None:
        """Unless messages may `gather`, and are flowing, the first byte ends the wait."""
        client, wanted_bytes = self.client, 1
        self._known = len(client.inbox)
        if connection := client.connection:
            if gather and self.flowing and client.subscribed:
                room = connection.receive_window.room(client.inbox.unacknowledged, now)
                wanted_bytes = min(max(room, 1) * self._message_bytes, _MOST_UNREAD_BYTES)
            connection.wake_after(wanted_bytes)

    def after_wait(self, now: float) -> bool:
        """Returns whether it is time to acknowledge."""
        inbox = self.client.inbox
        if len(inbox) > self._known:
            smallest = min(map(length_hint, inbox.payloads[-_SAMPLE:]))
            self._message_bytes = smallest + min(map(len, inbox.topics[-_SAMPLE:]))
            self._heard_at = now
        self.flowing = now - self._heard_at < PAUSE_S
        if not ((connection := self.client.connection) and (held := inbox.unacknowledged)):
            return False
        connection.receive_window.observe(held, not self.flowing, now)
        # After a pause the broker may be waiting for us, whatever its window is measured in.
        return not (self.flowing and connection.receive_window.room(held, now))
