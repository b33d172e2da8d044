"""Stays connected and subscribed to one of a list of brokers, and says why when it cannot."""

import hashlib
import logging
import random
import select
import time
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial

from edge.config.broker import Address, Broker
from edge.core import topics
from edge.mqtt.capabilities import Capabilities
from edge.mqtt.connection import Connection, Delivery, Session
from edge.mqtt.credentials import load_credentials, with_remedy
from edge.mqtt.inbox import Inbox
from edge.mqtt.negotiation import Referral, WillNegotiation
from edge.mqtt.queue_probe import QueueProbe
from edge.mqtt.reasons import BAD_LOGIN, REDIRECTS, TAKEN_OVER, UNSUPPORTED_PROTOCOL, in_brackets
from edge.mqtt.suspects import Suspects

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 5.0
_V5_TIMEOUT_S = 3.0  # some brokers that lack MQTT 5 never answer its CONNECT
_TIMEOUT_S = 10.0
_STABLE_S = 10.0  # a connection that lasts this long resets the backoff
_SUSPECT_DROPS = 3  # this many quick disconnects in a row suggest a duplicate client id
_ANSWER_S = 60.0  # a broker over its quota discards a message, and never answers it
_OVERFLOW = (
    "has dropped readings, as its queue for us was full; deepen the queue (Mosquitto: "
    "max_queued_messages 1000000, EMQX: mqtt.max_mqueue_len, HiveMQ: max-queue-size)"
)

log = logging.getLogger("forewarn")


class Trouble(StrEnum):
    """What went wrong with a broker. The values are labels in the metrics."""

    UNREACHABLE = "unreachable"
    LOGIN_REFUSED = "login_refused"
    CONNECTION_REFUSED = "connection_refused"
    CONNECTION_LOST = "connection_lost"
    SUBSCRIPTION_REFUSED = "subscription_refused"
    SESSION_LOST = "session_lost"
    QUEUE_OVERFLOW = "queue_overflow"
    DUPLICATE_CLIENT_ID = "duplicate_client_id"
    PUBLISH_DENIED = "publish_denied"
    MESSAGE_TOO_LARGE = "message_too_large"
    SECOND_GATEWAY = "second_gateway"


OnTrouble = Callable[[Trouble, str], None]


class MqttClient:
    def __init__(self, broker: Broker, session: Session, on_trouble: OnTrouble) -> None:
        self._broker, self.session, self.on_trouble = broker, session, on_trouble
        self._addresses, self._credentials = broker.addresses, load_credentials(broker)
        self.inbox = Inbox()
        self.connection: Connection | None = None  # set once the broker has accepted us
        self.subscribed = False
        self._attempt: Connection | None = None
        self._next = 0  # which address to try; it wraps around
        self._failures = self._quick_drops = 0
        self._retry_at = 0.0
        self._v5_unanswered = 0  # MQTT 5 connections in a row that were closed with no CONNACK
        self._fall_back = False
        self._speaks_v5: set[Address] = set()
        self._wanted = Capabilities.configured(broker)
        self._will, self._referral = WillNegotiation(self._wanted), Referral()
        self._connect_gap_s = quotas.connect_gap_s if (quotas := broker.cloud_quotas) else 0.0
        self._warned: list[str] = []
        self.suspects = Suspects()
        self.probe: QueueProbe | None = None
        self._timed_out = False  # the last connection did

    def watch_queue(self, pattern: str) -> None:
        """Reports it when the broker drops messages that were meant for our session."""
        # The cloud brokers keep no order, so a probe that is overtaken there means nothing.
        if pattern and not self._broker.cloud_quotas:
            # Not the id itself: whoever knows it can take the session over.
            name = hashlib.sha256(self.session.client_id.encode()).hexdigest()[:16]
            topic = topics.fill(pattern, session=name).translate(self._broker.escapes)
            self.probe, self.inbox.probe_topic = (
                QueueProbe(topic, self.session, self.inbox),
                topic.encode(),
            )

    def poll(self, timeout_s: float, read: bool = True, others: Sequence[int] = ()) -> set[int]:
        """Waits up to the timeout for something to happen, and does whatever is due. Also wakes
        for those other descriptors, and returns the ones that are ready."""
        if attempt := self._attempt:
            ready = attempt.poll(timeout_s, read or not self.subscribed, others)
            self._follow(attempt, read)
            return ready
        if (wait_s := self._retry_at - time.monotonic()) > 0:
            return set(select.select(others, [], [], min(wait_s, timeout_s))[0])
        self._connect()
        return set()

    def acknowledge(self, count: int) -> None:
        """Removes the oldest `count` messages from the inbox, and acknowledges them."""
        packet_ids = self.inbox.remove(count)
        if self.connection:
            self.connection.acknowledge(packet_ids)

    def acknowledge_journalled(self, count: int) -> None:
        """Acknowledges the oldest `count` messages, which stay in the inbox."""
        packet_ids = self.inbox.note_journalled(count)
        if self.connection:
            self.connection.acknowledge(packet_ids)

    def close(self) -> None:
        if self.probe and self.connection:
            self.probe.on_closed(by_the_broker=not self.connection.alive)
        if self._attempt:
            self._attempt.close()
        self._attempt = self.connection = None
        self.subscribed = False
        self.inbox.void_ids()

    def _follow(self, attempt: Connection, read: bool) -> None:
        if self.connection is None and attempt.accepted:
            self._on_accepted(attempt)
        elif self.connection is None:
            self._await_connack(attempt)
        elif attempt.timed_out and read:
            # Move on to the next broker: this one would only time out again.
            self._failures, self._timed_out = 0, True
            self._referral.forget()
            self._fail(Trouble.CONNECTION_LOST, f"{attempt.address} has stopped answering")
        elif not attempt.alive or attempt.unanswered_s > _ANSWER_S:
            self._on_lost(attempt)
        elif not self.subscribed and attempt.grants is not None:
            self._check_suback(attempt)
        elif not self.subscribed and time.monotonic() - attempt.opened > 2 * _TIMEOUT_S:
            # A node that is cut off from its cluster may answer pings, and nothing else.
            self._fail(Trouble.UNREACHABLE, f"{attempt.address} did not answer the subscription")
        elif self.subscribed and self.probe and self.probe.overflowed(attempt):
            self.on_trouble(Trouble.QUEUE_OVERFLOW, f"{attempt.address} {_OVERFLOW}")

    def _connect(self) -> None:
        address = self._referral.address or self._addresses[self._next % len(self._addresses)]
        v5 = self._broker.protocol != "3.1.1" and not self._fall_back
        self._retry_at = time.monotonic() + self._connect_gap_s
        connect = partial(self._open, address, v5)
        try:
            if self.probe and self._quick_drops < 2:
                self.probe.before_connecting(connect, self._timed_out or len(self._addresses) > 1)
            self._attempt = connect(self.session, self.inbox)
        except OSError as error:
            self._fail(Trouble.UNREACHABLE, f"cannot reach {address}: {with_remedy(error)}")

    def _open(self, address: Address, v5: bool, session: Session, inbox: Inbox) -> Connection:
        settings = self._broker, self._credentials, session, inbox
        return Connection(address, v5, *settings, self._will.offer, self.suspects)

    def _await_connack(self, attempt: Connection) -> None:
        address, reason = attempt.address, attempt.reason
        # A broker that has spoken MQTT 5 is only restarting when it fails to answer.
        may_lack_v5 = attempt.v5 and self._broker.protocol == "auto"
        unproven = may_lack_v5 and address not in self._speaks_v5
        waited_s = time.monotonic() - attempt.opened
        if attempt.alive and waited_s < (_V5_TIMEOUT_S if unproven else _TIMEOUT_S):
            return
        self._v5_unanswered += reason is None and attempt.v5
        refuses_v5 = may_lack_v5 and reason and reason.code == UNSUPPORTED_PROTOCOL
        ignores_v5 = attempt.alive or self._v5_unanswered > len(self._addresses)
        hung_up = not (attempt.v5 or attempt.alive)  # how MQTT 3.1.1 refuses a will
        if refuses_v5 or (unproven and reason is None and ignores_v5):
            self._fall_back, self._v5_unanswered = True, 0
            self.close()
        elif self.session.will and (reason or hung_up) and self._will.refused(reason):
            self.close()
        elif self._referral.follow(address, reason):
            self._on_referred(attempt)
        elif reason is None:
            said = f"{address} did not answer as an MQTT broker; check the port"
            tls = "whether it uses TLS, and whether it wants a client certificate"
            self._fail(Trouble.UNREACHABLE, f"{said}, {tls}")
        elif reason.code in BAD_LOGIN:
            remedy = "check broker.username and the password"
            self._fail(Trouble.LOGIN_REFUSED, f"{address} refused the login ({reason}); {remedy}")
        else:
            self._fail(Trouble.CONNECTION_REFUSED, f"{address} refused the connection: {reason}")

    def _on_referred(self, attempt: Connection) -> None:
        said = f"{attempt.address} sends us to {self._referral.address}"
        log.info("%s%s", said, in_brackets(attempt.reason))
        self._will.restart()
        self.close()

    def _on_accepted(self, attempt: Connection) -> None:
        session = self.session
        if session.persistent and session.known_filters and not attempt.resumed:
            self.on_trouble(
                Trouble.SESSION_LOST,
                f"{attempt.address} has lost our session, and with it whatever was sent while we "
                "were away; turn on the broker's persistence, and check its session expiry",
            )
        if not self._will.accepted(attempt.v5):
            self.close()
            return
        self.connection, self._v5_unanswered, self._fall_back = attempt, 0, False
        if attempt.v5:
            self._speaks_v5.add(attempt.address)
        shortfalls = attempt.capabilities.shortfalls(self._wanted)
        if session.persistent and shortfalls != self._warned:
            self._warned = shortfalls
            for shortfall in shortfalls:
                log.warning("%s %s", attempt.address, shortfall)
        filters, dropped = [*session.filters], session.known_filters - set(session.filters)
        if self.probe:
            filters += self.probe.filters(partial(self._open, attempt.address, attempt.v5), attempt)
            dropped.discard(self.probe.topic)
        attempt.subscribe(filters, sorted(dropped))

    def _check_suback(self, attempt: Connection) -> None:
        grants = dict(zip(self.session.filters, attempt.grants or (), strict=False))
        if refused := [f"{topic} ({code})" for topic, code in grants.items() if code.is_failure]:
            said = f"{attempt.address} refused the subscription to {', '.join(refused)}"
            self._fail(Trouble.SUBSCRIPTION_REFUSED, f"{said}; check its access rules")
            return
        self.subscribed, self._timed_out = True, False
        self.session.known_filters = set(grants)
        if self.probe:
            self.probe.on_subscribed((attempt.grants or [])[len(grants) :] == [1])
            self.session.known_filters.update([self.probe.topic] * self.probe.subscribed)
        for topic in (topic for topic, code in grants.items() if code == 0):
            log.warning("%s is granted at QoS 0 only, so readings can be lost", topic)

    def _on_lost(self, attempt: Connection) -> None:
        address, reason, now = attempt.address, attempt.reason, time.monotonic()
        if stable := now - attempt.opened > _STABLE_S:
            self._referral.arrived()
        if self._referral.follow(address, reason):
            self._on_referred(attempt)
            return
        self._quick_drops = 0 if stable else self._quick_drops + 1
        self._failures = min(self._quick_drops, 3)
        if reason and reason.code in REDIRECTS:
            self._referral.forget()
        else:
            self._next -= 1  # the same broker again: it holds our session
        said = f"lost the connection to {address}{in_brackets(reason)}"
        if attempt.alive:
            said = f"{address} left a message unanswered, so we connect again to resend it"
        unconfirmed, subscribed = attempt.unconfirmed, attempt.grants is not None
        if self.suspects.dropped(unconfirmed, reason, now):
            self._quick_drops = 0
            attempt.close(Delivery.FATAL)
        # Older brokers, and all on MQTT 3.1.1, give no reason when a duplicate id displaces us.
        unexplained = self._quick_drops >= _SUSPECT_DROPS and reason is None
        duplicate = f"another client uses the id {self.session.client_id!r}; give each its own"
        if reason and reason.code == TAKEN_OVER:
            self._fail(Trouble.DUPLICATE_CLIENT_ID, f"{address} dropped us because {duplicate}")
        elif not subscribed and self._quick_drops >= _SUSPECT_DROPS:
            said = f"{address} drops us when we subscribe{in_brackets(reason)}"
            filters = ", ".join(self.session.filters)
            self._fail(
                Trouble.SUBSCRIPTION_REFUSED, f"{said}; check its access rules for {filters}"
            )
        elif unexplained and not unconfirmed:
            said = f"{address} dropped us again, perhaps because {duplicate}"
            self._fail(Trouble.DUPLICATE_CLIENT_ID, said)
        else:
            self._fail(Trouble.CONNECTION_LOST, said)

    def _fail(self, trouble: Trouble, explanation: str) -> None:
        if not self.connection:
            self.suspects.clear()
            self._referral.forget()
        self.close()
        self._will.restart()
        self._fall_back = False
        rounds = min(self._failures // len(self._addresses), 10)
        delay_s = min(_FIRST_RETRY_S * 2**rounds, _LAST_RETRY_S) * random.uniform(0.5, 1)
        self._retry_at = max(self._retry_at, time.monotonic() + delay_s)
        self._next, self._failures = self._next + 1, self._failures + 1
        self.on_trouble(trouble, explanation)
