"""Topics that a broker will not take, the messages held for them, and when to try one again.

A try may cost the connection, so there is one at a time, and ever more seldom.
"""

import math
from collections import deque

from edge.mqtt.connection import Message

_FIRST_WAIT_S, _LAST_WAIT_S = 30.0, 600.0
_WHOLESALE = 3  # this many barred topics suggest a rule against all of their kind


class SetAside:
    def __init__(self) -> None:
        self._barred: set[str] = set()
        self._held: dict[str, deque[Message]] = {}  # by topic, the next to be tried first
        self.count = 0
        self.on_trial: str | None = None
        self._wait_s = _FIRST_WAIT_S
        self._retry_at = self._paused_until = -math.inf

    def bar(self, topic: str, now: float) -> None:
        self._barred.add(topic)
        self._retry_at = now + self._wait_s
        self._wait_s, self.on_trial = min(2 * self._wait_s, _LAST_WAIT_S), None
        if len(self._barred) >= _WHOLESALE:
            self._paused_until = self._retry_at

    def bars(self, message: Message, now: float) -> bool:
        """A whole fleet's health topics are not tried one by one, but each alert's is."""
        paused = now < self._paused_until and not message.must_arrive
        return paused or message.topic in self._barred

    def hold(self, message: Message) -> None:
        self._held.setdefault(message.topic, deque()).append(message)
        self.count += 1

    def pop(self) -> Message | None:
        """Gives up one, if any is held."""
        for topic, messages in self._held.items():
            if len(messages) == 1:
                del self._held[topic]
            self.count -= 1
            return messages.popleft()
        return None

    def due(self, now: float) -> str | None:
        return next(iter(self._held), None) if now >= self._retry_at else None

    def may_retry(self, topic: str, now: float) -> bool:
        return topic in self._barred and now >= self._retry_at

    def retry(self, topic: str, now: float) -> deque[Message]:
        """Lifts the topic's bar, and hands back what was held for it."""
        self._barred.discard(topic)
        self.on_trial, self._retry_at = topic, now + self._wait_s
        messages = self._held.pop(topic, deque())
        self.count -= len(messages)
        return messages

    def passed(self, topic: str) -> None:
        """If it was on trial, the broker has been put right, and the next is tried at once."""
        if topic == self.on_trial:
            self.on_trial, self._wait_s = None, _FIRST_WAIT_S
            self._retry_at = self._paused_until = -math.inf
