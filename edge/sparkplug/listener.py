"""Sparkplug's own MQTT connection: the specification wants a clean session, while readings in JSON
need a persistent one."""

import math
import time
from collections.abc import Callable, Iterator

from edge.assemble.buffer import Arrivals
from edge.config.config import Config
from edge.core import topics
from edge.core.readings import Readings
from edge.decode.source_rules import DecodeContext
from edge.mqtt.client import MqttClient, Trouble
from edge.mqtt.connection import Message, Session, random_client_id
from edge.mqtt.outbox import Outbox
from edge.mqtt.pacing import Pacer
from edge.sparkplug.host import Host
from edge.sparkplug.missing_births import REBIRTH_GAP_S
from edge.sparkplug.sequence import NodeKey
from edge.sparkplug.wire_format import rebirth_request

_INBOX_BYTES = 16 << 20  # then we stop reading, and what the broker drops shows as a gap
_BATCH_MESSAGES, _BATCH_BYTES = 8192, 1 << 20


class Listener:
    def __init__(
        self, config: Config, context: DecodeContext, on_trouble: Callable[[Trouble, str], None]
    ) -> None:
        self._hosts = [Host(source, context) for source in config.sources if source.sparkplug]
        filters = topics.fewest([host.pattern.subscription for host in self._hosts])
        ours = config.broker.client_id
        session = Session(f"{ours}-sparkplug" if ours else random_client_id(), filters)
        session.max_payload = config.limits.payload_bytes
        self.client = MqttClient(
            config.broker, session, lambda trouble, text: on_trouble(trouble, f"Sparkplug: {text}")
        )
        self.pacer = Pacer(self.client)
        self._requests = Outbox(self.client, limit=100)
        self._fallbacks = context.fallbacks
        self._next_request_at: dict[NodeKey, float] = {}
        self._asked_at = -REBIRTH_GAP_S

    @property
    def descriptors(self) -> list[int]:
        """To wait on, before a `poll`."""
        return connection.descriptors if (connection := self.client.connection) else []

    @property
    def is_full(self) -> bool:
        """Whether a whole batch is waiting."""
        return len(self.client.inbox) >= _BATCH_MESSAGES or self.client.inbox.size >= _BATCH_BYTES

    @property
    def due_in_s(self) -> float:
        """Until `decode` or `poll` has work, even if no message comes."""
        decode_s = min(host.due_at for host in self._hosts) - time.time()
        nodes = (
            node for host in self._hosts for node in host.births.to_ask if self.client.subscribed
        )
        allowed_at = min((self._next_request_at.get(node, 0) for node in nodes), default=math.inf)
        ask_s = max(allowed_at, self._asked_at + REBIRTH_GAP_S) - time.monotonic()
        return max(min(decode_s, ask_s), 0)

    def poll(self) -> None:
        self.client.poll(0, read=self.client.inbox.size < _INBOX_BYTES)
        now = time.monotonic()
        if self.client.subscribed and now - self._asked_at >= REBIRTH_GAP_S:
            self._asked_at = now
            self._ask_for_a_rebirth(now)
            self._requests.pump()

    def acknowledge(self) -> None:
        """With no journal, as on a clean session nothing would come again anyway."""
        self.client.acknowledge_journalled(len(self.client.inbox))

    def decode(self, now: float) -> Iterator[Arrivals | Readings]:
        inbox = self.client.inbox
        count = inbox.batch(_BATCH_MESSAGES, _BATCH_BYTES)
        messages = list(zip(inbox.topics[:count], inbox.payloads[:count], strict=True))
        self.client.acknowledge(count)
        for host in self._hosts[:-1]:
            heard = {topic: topic.decode(errors="replace") for topic in dict(messages)}
            ours = {topic for topic in heard if host.pattern.match(heard[topic]) is not None}
            yield from host.decode([message for message in messages if message[0] in ours], now)
            messages = [message for message in messages if message[0] not in ours]
        yield from self._hosts[-1].decode(messages, now)

    def _ask_for_a_rebirth(self, now: float) -> None:
        connection = self.client.connection
        hosts = [host for host in self._hosts if host.births.to_ask]
        if not (hosts and connection and connection.has_room):
            return
        too_soon = {node: at for node, at in self._next_request_at.items() if at > now}
        self._next_request_at = too_soon
        for host in hosts:
            if node := next((node for node in host.births.to_ask if node not in too_soon), None):
                del host.births.to_ask[node]
                self._next_request_at[node] = now + host.source.rebirth_every_s
                if topics.can_publish(topic := f"spBv1.0/{node[0]}/NCMD/{node[1]}"):
                    self._requests.add(Message(topic, rebirth_request(time.time()), qos=0))
                    self._fallbacks["rebirth_requested"] += 1
                return
