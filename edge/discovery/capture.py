"""Listens to a broker for a while, on a clean session of its own. It publishes nothing."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from edge.config.config import Config
from edge.core import topics
from edge.core.errors import UserError
from edge.mqtt.blocking_client import BlockingClient
from edge.mqtt.inbox import Inbox, Withheld

MAX_MESSAGES, MAX_BYTES = 200_000, 64 << 20  # listening ends early at either


class CapturedMessage(NamedTuple):
    topic: str
    payload: bytes
    arrived: float


@dataclass
class Capture:
    messages: list[CapturedMessage] = field(default_factory=list)
    retained: int = 0
    too_large: int = 0
    size: int = 0
    filters: list[str] = field(default_factory=lambda: ["#"])

    @property
    def full(self) -> bool:
        return len(self.messages) >= MAX_MESSAGES or self.size >= MAX_BYTES

    def add(self, inbox: Inbox, config: Config) -> None:
        now, names = time.time(), {t: t.decode(errors="replace") for t in set(inbox.topics)}
        ours = {topic for topic, name in names.items() if config.topics.is_own(name)}
        for topic, payload in zip(inbox.topics, inbox.payloads, strict=True):
            if topic in ours:
                continue
            self.retained += payload is Withheld.RETAINED
            self.too_large += payload is Withheld.TOO_LARGE
            if isinstance(payload, bytes):
                self.messages.append(CapturedMessage(names[topic], payload, now))
                self.size += len(topic) + len(payload)


def listen(config: Config, seconds: float) -> Capture:
    try:
        return _listen(config, seconds, ["#"])
    except UserError as error:
        if "refused the subscription" not in str(error):
            raise
    # Many brokers forbid #. What the config names may still be allowed.
    sources = [source.pattern.subscription for source in config.sources]
    plain = map(topics.subscription, config.topics.reading_patterns)
    return _listen(config, seconds, topics.fewest([*sources, *plain]))


def _listen(config: Config, seconds: float, filters: list[str]) -> Capture:
    capture = Capture(filters=filters)

    def is_full() -> bool:
        capture.add(client.inbox, config)
        client.acknowledge()
        return capture.full

    with BlockingClient(config.broker, filters, config.limits.payload_bytes) as client:
        client.wait(seconds, until=is_full)
    return capture
