"""A publish queue that keeps each topic in order, whatever the broker does with a message.

| The broker         | A message that `must_arrive`        | Any other          |
|--------------------|-------------------------------------|--------------------|
| goes away          | is sent again                       | is sent again      |
| finds it too large | is shortened, or else set aside     | ... or discarded   |
| denies it          | is tried again every few seconds    | is discarded       |
| drops us for it    | is set aside, and seldom tried      | is discarded       |
"""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from edge.mqtt.client import MqttClient, Trouble
from edge.mqtt.connection import Connection, Delivery, Message
from edge.mqtt.reasons import TOO_LARGE, VAGUE, BrokerReason, in_brackets
from edge.mqtt.set_aside import SetAside

_RETRY_DENIED_S = 5.0
_SHRINK = 2 / 3  # of a refused size, while we search for a limit that the broker did not announce
_GUESS_LASTS_S = 3600.0
_SIZE_REMEDY = "raise the broker's limit (Mosquitto: max_packet_size, message_size_limit)"

# Gives what to send for a message whose payload is over that many bytes: one that says less,
# several that share its content, or itself if nothing can be done.
Shorten = Callable[[Message, int], list[Message]]


class Outbox:
    def __init__(
        self,
        client: MqttClient,
        limit: int,
        on_removed: Callable[[Message], None] = lambda message: None,
        shorten: Shorten = lambda message, size: [message],
        max_payload: int = 1 << 28,
    ) -> None:
        """Past `limit` the oldest is dropped. `on_removed` gets each message sent or dropped."""
        self._client, self._limit, self._on_removed = client, limit, on_removed
        self._shorten, self._max_payload = shorten, max_payload
        self.waiting: deque[Message] = deque()
        self._in_flight = 0
        self._denied: deque[Message] = deque()
        self._denied_topics: set[str] = set()
        self._retry_at = 0.0
        self._aside = SetAside()
        self._guess, self._guess_until = 0, -math.inf  # a payload size that the broker may take
        self._refused_size: int | None = None  # until a shorter message shows that size was why
        self.dropped = 0
        self.on_send: Callable[[Message], None] = lambda message: None  # at each attempt

    def __len__(self) -> int:
        return len(self.waiting) + self._in_flight + len(self._denied) + self._aside.count

    @property
    def sending(self) -> bool:
        return bool(self.waiting or self._in_flight)

    def add(self, message: Message) -> None:
        self.waiting.append(message)
        if len(self) > self._limit:
            self.dropped += 1
            self._on_removed(self._aside.pop() or (self._denied or self.waiting).popleft())

    def pump(self) -> None:
        """Sends as many messages as the connection has room for."""
        if self._denied and time.monotonic() >= self._retry_at:
            if self._in_flight:
                return
            self.waiting.extendleft(reversed(self._denied))
            self._denied.clear()
            self._denied_topics.clear()
        if self._aside.count and (topic := self._aside.due(time.monotonic())):
            self._retry(topic)
        connection = self._client.connection
        while self.waiting and connection and connection.has_room:
            message, now = self.waiting[0], time.monotonic()
            if self._aside.may_retry(message.topic, now):
                self._retry(message.topic)
            elif self._aside.bars(message, now):
                self._hold(self.waiting.popleft())
            elif connection.accepts(message):
                self._send(self.waiting.popleft(), connection, now)
            else:
                break
        if connection:
            connection.flush()

    def _retry(self, topic: str) -> None:
        self.waiting.extendleft(reversed(self._aside.retry(topic, time.monotonic())))
        self._client.suspects.retry(topic)

    def _send(self, message: Message, connection: Connection, now: float) -> None:
        allowed, sent = connection.payload_room(message), message
        room = min(allowed, self._max_payload, self._guess if now < self._guess_until else allowed)
        if len(message.payload) > room:
            sent, *rest = self._shorten(message, room)
            if rest:
                self.waiting.extendleft(reversed([sent, *rest]))
                return
        if len(sent.payload) > allowed:
            size = connection.capabilities.packet_bytes
            said = f"cannot fit a message on {message.topic!r} into the broker's {size:,} bytes"
            self._set_aside(message, Trouble.MESSAGE_TOO_LARGE, said, _SIZE_REMEDY)
            return
        self._in_flight += 1
        self.on_send(sent)
        connection.send(sent, partial(self._on_delivery, message))

    def _on_delivery(
        self, message: Message, sent: Message, delivery: Delivery, reason: BrokerReason | None
    ) -> None:
        """`sent` is the message as it went out, perhaps shortened."""
        self._in_flight -= 1
        if delivery is Delivery.UNKNOWN:
            self.waiting.appendleft(message)
        elif delivery is Delivery.CONFIRMED:
            self._on_confirmed(message, sent)
        elif delivery is Delivery.DENIED:
            self._on_denied(message, sent, reason)
        else:
            self._on_fatal(message, sent, reason)

    def _on_confirmed(self, message: Message, sent: Message) -> None:
        self._aside.passed(message.topic)
        # Later messages on a denied topic are resent too, so that the newest arrives last.
        if message.must_arrive and message.topic in self._denied_topics:
            self._denied.append(message)
        else:
            self._on_removed(message)
        if (size := self._refused_size) and not self._denied and len(sent.payload) < size:
            self._refused_size = None
            said = f"{size:,} bytes are too large for the broker, so messages are made shorter"
            remedy = f"{_SIZE_REMEDY}, or give it as broker.max_packet_bytes"
            self._client.on_trouble(Trouble.MESSAGE_TOO_LARGE, f"{said}; {remedy}")
        elif sent is not message:
            said = f"shortened a message on {sent.topic!r} that was too large for the broker"
            self._client.on_trouble(Trouble.MESSAGE_TOO_LARGE, f"{said}; {_SIZE_REMEDY}")

    def _on_denied(self, message: Message, sent: Message, reason: BrokerReason | None) -> None:
        too_large = reason is not None and reason.code == TOO_LARGE
        shorter = too_large and self._guess_limit(message, sent)
        if shorter or message.must_arrive:
            self._denied.append(message)
            self._denied_topics.add(message.topic)
        else:
            self._on_removed(message)
        if shorter:
            self._retry_at = 0.0
            return
        if time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_DENIED_S
        said = f"the broker denied publishing to {message.topic!r}{in_brackets(reason)}"
        if too_large:
            self._client.on_trouble(Trouble.MESSAGE_TOO_LARGE, f"{said}; {_SIZE_REMEDY}")
        else:
            self._client.on_trouble(Trouble.PUBLISH_DENIED, f"{said}; check its access rules")

    def _on_fatal(self, message: Message, sent: Message, reason: BrokerReason | None) -> None:
        too_large = reason is not None and reason.code == TOO_LARGE
        unexplained = reason is None or reason.code in VAGUE
        # Each guess may cost a connection, so a topic that was set aside before gets none.
        may_be_size = too_large or (unexplained and message.topic != self._aside.on_trial)
        if may_be_size and self._guess_limit(message, sent):
            self.waiting.appendleft(message)
            return
        if self._refused_size:  # the shortest form failed too, so the guess was wrong
            self._guess_until, self._refused_size = -math.inf, None
        said = f"the broker drops us for a message on {message.topic!r}{in_brackets(reason)}"
        if too_large:
            self._set_aside(message, Trouble.MESSAGE_TOO_LARGE, said, _SIZE_REMEDY)
        else:
            remedy = "check its access rules, its size limit, and broker.escape"
            self._set_aside(message, Trouble.PUBLISH_DENIED, said, remedy)

    def _guess_limit(self, message: Message, sent: Message) -> bool:
        """Lowers the size limit below what was sent, unless the message can be no shorter."""
        size = len(sent.payload)
        guess = int(size * _SHRINK)
        if len(self._shorten(message, guess)[0].payload) >= size:
            return False
        self._guess, self._guess_until = guess, time.monotonic() + _GUESS_LASTS_S
        self._refused_size = size
        return True

    def _set_aside(self, message: Message, trouble: Trouble, said: str, remedy: str) -> None:
        self._aside.bar(message.topic, time.monotonic())
        self._hold(message)
        self._client.on_trouble(trouble, f"{said}, so that topic is set aside; {remedy}")

    def _hold(self, message: Message) -> None:
        if message.must_arrive:
            self._aside.hold(message)
        else:
            self._on_removed(message)
