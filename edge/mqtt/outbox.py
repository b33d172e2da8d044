"""A publish queue that retries after disconnects and denials, and keeps each topic in order."""

import time
from collections import deque
from collections.abc import Callable

from edge.mqtt.client import MqttClient, Trouble
from edge.mqtt.connection import Delivery, Message

_RETRY_DENIED_S = 5.0


class Outbox:
    def __init__(
        self,
        client: MqttClient,
        limit: int,
        on_removed: Callable[[Message], None] = lambda message: None,
        retry_denied: bool = True,
    ) -> None:
        """Past `limit` the oldest is dropped. `on_removed` gets each message sent or dropped."""
        self._client, self._limit, self._on_removed = client, limit, on_removed
        self._retry_denied = retry_denied
        self.waiting: deque[Message] = deque()
        self._in_flight = 0
        self._denied: deque[Message] = deque()
        self._denied_topics: set[str] = set()
        self._retry_at = 0.0
        self.dropped = 0
        self.on_send: Callable[[Message], None] = lambda message: None  # at each attempt

    def __len__(self) -> int:
        return len(self.waiting) + self._in_flight + len(self._denied)

    @property
    def sending(self) -> bool:
        return bool(self.waiting or self._in_flight)

    def add(self, message: Message) -> None:
        self.waiting.append(message)
        if len(self) > self._limit:
            self.dropped += 1
            self._on_removed((self._denied or self.waiting).popleft())

    def pump(self) -> None:
        """Sends as many messages as the connection has room for."""
        if self._denied and time.monotonic() >= self._retry_at:
            if self._in_flight:
                return
            self.waiting.extendleft(reversed(self._denied))
            self._denied.clear()
            self._denied_topics.clear()
        connection = self._client.connection
        while self.waiting and connection and connection.has_room:
            self._in_flight += 1
            self.on_send(self.waiting[0])
            connection.send(self.waiting.popleft(), self._on_delivery)

    def _on_delivery(self, message: Message, delivery: Delivery) -> None:
        self._in_flight -= 1
        if delivery is Delivery.UNKNOWN:
            self.waiting.appendleft(message)
            return
        denied = delivery is Delivery.DENIED
        # Later messages on a denied topic are resent too, so that the newest arrives last.
        if self._retry_denied and (denied or message.topic in self._denied_topics):
            self._denied.append(message)
            self._denied_topics.add(message.topic)
        else:
            self._on_removed(message)
        if denied:
            if time.monotonic() >= self._retry_at:
                self._retry_at = time.monotonic() + _RETRY_DENIED_S
            self._client.on_trouble(
                Trouble.PUBLISH_DENIED,
                f"the broker denied publishing to {message.topic!r}; check its access rules",
            )
