"""Stays connected and subscribed to one of a list of brokers, and says why when it cannot."""

import logging
import random
import select
import time
from collections.abc import Callable, Sequence
from enum import StrEnum

from paho.mqtt.client import WebsocketConnectionError

from edge.config.broker import Address, Broker
from edge.mqtt.connection import Connection, Session, load_credentials
from edge.mqtt.inbox import Inbox

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 5.0
_V5_TIMEOUT_S = 3.0  # some brokers that lack MQTT 5 never answer its CONNECT
_TIMEOUT_S = 10.0
_STABLE_S = 10.0  # a connection that lasts this long resets the backoff
_SUSPECT_DROPS = 3  # this many quick disconnects in a row suggest a duplicate client id
_UNSUPPORTED_PROTOCOL, _TAKEN_OVER = 132, 142
_BAD_LOGIN = (134, 135)

log = logging.getLogger("forewarn")


class Trouble(StrEnum):
    """What went wrong with a broker. The values are labels in the metrics."""

    UNREACHABLE = "unreachable"
    LOGIN_REFUSED = "login_refused"
    CONNECTION_REFUSED = "connection_refused"
    CONNECTION_LOST = "connection_lost"
    SUBSCRIPTION_REFUSED = "subscription_refused"
    SESSION_LOST = "session_lost"
    DUPLICATE_CLIENT_ID = "duplicate_client_id"
    PUBLISH_DENIED = "publish_denied"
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
        if self._attempt:
            self._attempt.close()
        self._attempt = self.connection = None
        self.subscribed = False
        self.inbox.void_ids()

    def _follow(self, attempt: Connection, read: bool) -> None:
        if self.connection is None and attempt.connack and not attempt.connack.is_failure:
            self._on_connected(attempt)
        elif self.connection is None:
            self._await_connack(attempt)
        elif attempt.timed_out and read:
            # Move on to the next broker: this one would only time out again.
            self._failures = 0
            self._fail(Trouble.CONNECTION_LOST, f"{attempt.address} has stopped answering")
        elif not attempt.alive:
            self._on_lost(attempt)
        elif not self.subscribed and attempt.grants is not None:
            self._check_suback(attempt)
        elif not self.subscribed and time.monotonic() - attempt.opened > 2 * _TIMEOUT_S:
            # A node that is cut off from its cluster may answer pings, and nothing else.
            self._fail(Trouble.UNREACHABLE, f"{attempt.address} did not answer the subscription")

    def _connect(self) -> None:
        address = self._addresses[self._next % len(self._addresses)]
        v5 = self._broker.protocol != "3.1.1" and not self._fall_back
        self._fall_back = False
        try:
            self._attempt = Connection(
                address, v5, self._broker, self._credentials, self.session, self.inbox
            )
        except (OSError, WebsocketConnectionError) as error:
            self._fail(Trouble.UNREACHABLE, f"cannot reach {address}: {error}")

    def _await_connack(self, attempt: Connection) -> None:
        address, connack = attempt.address, attempt.connack
        # A broker that has spoken MQTT 5 is only restarting when it fails to answer.
        may_lack_v5 = attempt.v5 and self._broker.protocol == "auto"
        unproven = may_lack_v5 and address not in self._speaks_v5
        waited_s = time.monotonic() - attempt.opened
        if attempt.alive and waited_s < (_V5_TIMEOUT_S if unproven else _TIMEOUT_S):
            return
        self._v5_unanswered += connack is None
        refuses_v5 = may_lack_v5 and connack == _UNSUPPORTED_PROTOCOL
        ignores_v5 = attempt.alive or self._v5_unanswered > len(self._addresses)
        if refuses_v5 or (unproven and connack is None and ignores_v5):
            self._fall_back, self._v5_unanswered = True, 0
            self.close()
        elif connack is None:
            said = f"{address} did not answer as an MQTT broker; check the port"
            tls = "whether it uses TLS, and whether it wants a client certificate"
            self._fail(Trouble.UNREACHABLE, f"{said}, {tls}")
        elif connack in _BAD_LOGIN:
            remedy = "check broker.username and the password"
            self._fail(Trouble.LOGIN_REFUSED, f"{address} refused the login ({connack}); {remedy}")
        else:
            self._fail(Trouble.CONNECTION_REFUSED, f"{address} refused the connection: {connack}")

    def _on_connected(self, attempt: Connection) -> None:
        self.connection, self._v5_unanswered, session = attempt, 0, self.session
        if attempt.v5:
            self._speaks_v5.add(attempt.address)
        if session.persistent and session.known_filters and not attempt.resumed:
            self.on_trouble(
                Trouble.SESSION_LOST,
                f"{attempt.address} has lost our session, and with it whatever was sent while we "
                "were away; turn on the broker's persistence",
            )
        attempt.subscribe(session.filters, sorted(session.known_filters - set(session.filters)))

    def _check_suback(self, attempt: Connection) -> None:
        grants = dict(zip(self.session.filters, attempt.grants or (), strict=False))
        if refused := [f"{topic} ({code})" for topic, code in grants.items() if code.is_failure]:
            said = f"{attempt.address} refused the subscription to {', '.join(refused)}"
            self._fail(Trouble.SUBSCRIPTION_REFUSED, f"{said}; check its access rules")
            return
        self.subscribed = True
        self.session.known_filters.update(grants)
        for topic in (topic for topic, code in grants.items() if code == 0):
            log.warning("%s is granted at QoS 0 only, so readings can be lost", topic)

    def _on_lost(self, attempt: Connection) -> None:
        stable = time.monotonic() - attempt.opened > _STABLE_S
        self._quick_drops = 0 if stable else self._quick_drops + 1
        # Try the same broker again at once: it holds our session.
        self._failures, self._next = min(self._quick_drops, 3), self._next - 1
        code = attempt.disconnect_reason
        reason = f" ({code})" if code is not None else ""
        duplicate = f"another client uses the id {self.session.client_id!r}"
        # Older brokers, and all on MQTT 3.1.1, give no reason when a duplicate id displaces us.
        if code == _TAKEN_OVER or self._quick_drops >= _SUSPECT_DROPS:
            cause = f"because {duplicate}; give each its own client_id"
            if code != _TAKEN_OVER:
                cause = f"again, perhaps {cause}. Or it forbids a topic; see broker.escape"
            self._fail(Trouble.DUPLICATE_CLIENT_ID, f"{attempt.address} dropped us {cause}")
        else:
            self._fail(Trouble.CONNECTION_LOST, f"lost the connection to {attempt.address}{reason}")

    def _fail(self, trouble: Trouble, explanation: str) -> None:
        self.close()
        rounds = min(self._failures // len(self._addresses), 10)
        delay_s = min(_FIRST_RETRY_S * 2**rounds, _LAST_RETRY_S) * random.uniform(0.5, 1)
        self._retry_at = time.monotonic() + delay_s
        self._next, self._failures = self._next + 1, self._failures + 1
        self.on_trouble(trouble, explanation)
