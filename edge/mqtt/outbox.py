"""A queue of messages that must arrive, each topic's in order, through drops and denials."""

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
        on_gone: Callable[[Message], None] = lambda message: None,
        retry_denied: bool = True,
    ) -> None:
        """Past `limit` the oldest message is dropped. `on_gone` hears of each one that leaves."""
        self._client, self._limit, self._on_gone = client, limit, on_gone
        self._retry_denied = retry_denied
        self.waiting: deque[Message] = deque()
        self._flying = 0
        self._denied: deque[Message] = deque()
        self._denied_topics: set[str] = set()
        self._retry_at = 0.0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self.waiting) + self._flying + len(self._denied)

    @property
    def sending(self) -> bool:
        return bool(self.waiting or self._flying)

    def add(self, message: Message) -> None:
        self.waiting.append(message)
        if len(self) > self._limit:
            self.dropped += 1
            self._on_gone((self._denied or self.waiting).popleft())

    def pump(self) -> None:
        if self._denied and time.monotonic() >= self._retry_at:
            if self._flying:
                return
            self.waiting.extendleft(reversed(self._denied))
            self._denied.clear()
            self._denied_topics.clear()
        connection = self._client.connection
        while self.waiting and connection and connection.has_room:
            self._flying += 1
            connection.send(self.waiting.popleft(), self._on_delivery)

    def _on_delivery(self, message: Message, delivery: Delivery) -> None:
        self._flying -= 1
        if delivery is Delivery.UNKNOWN:
            self.waiting.appendleft(message)
            return
        denied = delivery is Delivery.DENIED
        # What followed a denied message goes again too, so the last word on its topic is right.
        if self._retry_denied and (denied or message.topic in self._denied_topics):
            self._denied.append(message)
            self._denied_topics.add(message.topic)
        else:
            self._on_gone(message)
        if denied:
            if time.monotonic() >= self._retry_at:
                self._retry_at = time.monotonic() + _RETRY_DENIED_S
            self._client.on_trouble(
                Trouble.PUBLISH_DENIED,
                f"the broker denied publishing to {message.topic!r}; check its access rules",
            )
