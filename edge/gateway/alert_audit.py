"""Listens to the gateway's own alert topics, for alerts that are not its own.

Those retained from before a state folder was restored would never be cleared, and those of a
second gateway would contradict ours. The listener has a connection and a thread of its own, so a
broker that forbids it costs nothing else.
"""

import logging
import threading
from collections import Counter, deque
from contextlib import suppress

import msgspec

from edge.config.config import Config
from edge.core import topics
from edge.core.alerts import Alert
from edge.core.machine_index import NO_ROOM
from edge.engine.state import State
from edge.mqtt.client import MqttClient, OnTrouble, Trouble
from edge.mqtt.connection import Message, Session, random_client_id
from edge.mqtt.inbox import Retained

_MAX_MESSAGES = 200_000  # that wait to be looked at, and that we remember having sent
_AT_ONCE = 2000

log = logging.getLogger("forewarn")


class AlertAudit:
    def __init__(self, config: Config, state: State, on_trouble: OnTrouble) -> None:
        self._config, self._on_trouble = config, on_trouble
        # A new folder may be a trial beside the real gateway, whose alerts it must leave alone.
        self._restored, self._alone = state.readings > 0, True
        self._heard: deque[bytes] = deque(maxlen=_MAX_MESSAGES)
        self._echoes: Counter[int] = Counter()  # of what we have sent, by the payload's hash
        self._topics: set[str] = set()  # that we have published on
        self._listening = False

    def listen(self) -> None:
        """Whenever the gateway has connected."""
        if not self._listening:
            self._listening = True
            threading.Thread(target=self._run, daemon=True).start()

    def note_sent(self, message: Message) -> None:
        if len(self._echoes) >= _MAX_MESSAGES:  # the broker is not passing them back
            self._echoes.clear()
        self._echoes[hash(message.payload)] += 1
        self._topics.add(message.topic)

    def corrections(self, state: State) -> list[Alert]:
        """What to publish so that subscribers are right. Ask only when nothing else is unsent."""
        found: list[Alert | None] = []
        for _ in range(min(len(self._heard), _AT_ONCE)):
            payload = self._heard.popleft()
            if not isinstance(payload, Retained) and self._echoes[key := hash(payload)]:
                self._echoes[key] -= 1
                if not self._echoes[key]:
                    del self._echoes[key]
                continue
            with suppress(msgspec.DecodeError):
                theirs = msgspec.json.decode(payload, type=Alert)
                answer = self._to_retained if isinstance(payload, Retained) else self._to_foreign
                found.append(answer(theirs, state))
        return list(filter(None, found))

    def _to_retained(self, theirs: Alert, state: State) -> Alert | None:
        topic = topics.fill(self._config.topics.alerts, machine=theirs.machine, kind=theirs.kind)
        ours = state.open_alert(theirs.machine, theirs.kind)
        if not self._restored or topic in self._topics:
            return None
        if ours:
            return None if (ours.id, ours.state) == (theirs.id, theirs.state) else ours
        is_ours = _watches(state, theirs.machine) or theirs.machine == f"@{self._config.name}"
        if theirs.state == "cleared" or not (is_ours or self._alone):
            return None
        text = f"{theirs.machine}: cleared, as the gateway has no record of it."
        return msgspec.structs.replace(theirs, state="cleared", until=None, text=text)

    def _to_foreign(self, theirs: Alert, state: State) -> Alert | None:
        if not _watches(state, theirs.machine):
            return None
        self._on_trouble(
            Trouble.SECOND_GATEWAY,
            f"another gateway also publishes alerts for {theirs.machine!r}, and each overwrites "
            "the other's; give each gateway its own machines, or its own topics.alerts",
        )
        # The other's word must not silence an alert of ours.
        return state.open_alert(theirs.machine, theirs.kind) if theirs.state == "cleared" else None

    def _run(self) -> None:
        patterns = self._config.topics
        # In this order, so that we know of other gateways before we see their alerts.
        filters = [topics.subscription(patterns.gateway), topics.subscription(patterns.alerts)]
        own_status = topics.fill(patterns.gateway, name=self._config.name)
        troubles: list[str] = []
        session = Session(random_client_id(), filters)
        client = MqttClient(self._config.broker, session, lambda _, why: troubles.append(why))
        inbox, client.inbox.keeps_retained = client.inbox, True
        while len(troubles) < len(self._config.broker.addresses):
            client.poll(1.0)
            for topic, payload in zip(inbox.topics, inbox.payloads, strict=True):
                if topics.overlap(filters[0], name := topic.decode(errors="replace")):
                    self._alone &= name == own_status
                elif isinstance(payload, bytes) and payload:
                    self._heard.append(payload)
            client.acknowledge(len(inbox))
        log.debug("no longer listening for others' alerts: %s", troubles[-1])
        self._listening = False


def _watches(state: State, name: str) -> bool:
    machine = state.fleet.number(name)
    return machine != NO_ROOM and bool(state.active[machine])
