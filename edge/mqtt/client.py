"""Stays connected and subscribed to one of a list of brokers, and says why when it cannot."""

import logging
import random
import time
from collections.abc import Callable
from enum import StrEnum

from paho.mqtt.client import WebsocketConnectionError

from edge.config.broker import Broker
from edge.core.broker_url import Address
from edge.mqtt.connection import Connection, Session
from edge.mqtt.credentials import load_credentials
from edge.mqtt.inbox import Inbox

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 5.0
_V5_PATIENCE_S = 3.0  # some brokers that lack MQTT 5 never answer its CONNECT
_PATIENCE_S = 10.0
_STEADY_S = 10.0  # a connection that lasted this long ends the run of failures
_SHORT_LIVES_OF_A_RIVAL = 3
_UNSUPPORTED_PROTOCOL, _TAKEN_OVER = 132, 142
_BAD_LOGIN = (134, 135)

log = logging.getLogger("forewarn")


class Trouble(StrEnum):
    UNREACHABLE = "unreachable"
    LOGIN_REFUSED = "login_refused"
    CONNECTION_REFUSED = "connection_refused"
    CONNECTION_LOST = "connection_lost"
    SUBSCRIPTION_REFUSED = "subscription_refused"
    SESSION_LOST = "session_lost"
    DUPLICATE_CLIENT_ID = "duplicate_client_id"
    PUBLISH_DENIED = "publish_denied"


class MqttClient:
    def __init__(
        self, broker: Broker, session: Session, on_trouble: Callable[[Trouble, str], None]
    ) -> None:
        self._broker, self.session, self.on_trouble = broker, session, on_trouble
        self._addresses, self._credentials = broker.addresses, load_credentials(broker)
        self.inbox = Inbox()
        self.connection: Connection | None = None  # set once the broker has accepted us
        self.subscribed = False
        self._attempt: Connection | None = None
        self._turn = self._failures = self._short_lives = 0
        self._retry_at = 0.0
        self._unanswered = 0  # MQTT 5 connections in a row that were closed without a word
        self._fall_back = False
        self._speaks_v5: set[Address] = set()

    def poll(self, timeout_s: float, read: bool = True) -> None:
        """Waits up to the timeout for something to happen, and does whatever is due."""
        if self._attempt is None:
            wait_s = self._retry_at - time.monotonic()
            if wait_s > 0:
                time.sleep(min(wait_s, timeout_s))
            else:
                self._dial()
            return
        attempt = self._attempt
        attempt.poll(timeout_s, read or not self.subscribed)
        if self.connection is None:
            self._await_answer(attempt)
        elif attempt.fell_silent and read:
            # On to the next broker: calling this one again would only run into another timeout.
            self._failures = 0
            self._fail(Trouble.CONNECTION_LOST, f"{attempt.address} has stopped answering")
        elif not attempt.alive:
            self._lost(attempt)
        elif not self.subscribed and attempt.grants is not None:
            self._check_grants(attempt)
        elif not self.subscribed and time.monotonic() - attempt.opened > 2 * _PATIENCE_S:
            # A node that is cut off from its cluster may answer pings, and nothing else.
            self._fail(Trouble.UNREACHABLE, f"{attempt.address} did not answer the subscription")

    def acknowledge(self, count: int) -> None:
        """Releases the oldest messages in the inbox."""
        packet_ids = self.inbox.remove(count)
        if self.connection:
            self.connection.acknowledge(packet_ids)

    def close(self) -> None:
        if self._attempt:
            self._attempt.close()
        self._attempt = self.connection = None
        self.subscribed = False
        self.inbox.void_ids()

    def _dial(self) -> None:
        address = self._addresses[self._turn % len(self._addresses)]
        v5 = self._broker.protocol != "3.1.1" and not self._fall_back
        self._fall_back = False
        try:
            self._attempt = Connection(
                address, v5, self._broker, self._credentials, self.session, self.inbox
            )
        except (OSError, WebsocketConnectionError) as error:
            self._fail(Trouble.UNREACHABLE, f"cannot reach {address}: {error}")

    def _await_answer(self, attempt: Connection) -> None:
        address, answer = attempt.address, attempt.answer
        if answer is not None and not answer.is_failure:
            return self._connected(attempt)
        # A broker that has spoken MQTT 5 is only restarting when it fails to answer.
        may_lack_v5 = attempt.v5 and self._broker.protocol == "auto"
        unproven = may_lack_v5 and address not in self._speaks_v5
        waited_s = time.monotonic() - attempt.opened
        if attempt.alive and waited_s < (_V5_PATIENCE_S if unproven else _PATIENCE_S):
            return None
        self._unanswered += answer is None
        if (may_lack_v5 and answer == _UNSUPPORTED_PROTOCOL) or (
            unproven
            and answer is None
            and (attempt.alive or self._unanswered > len(self._addresses))
        ):
            self._fall_back, self._unanswered = True, 0
            self.close()
        elif answer is None:
            self._fail(
                Trouble.UNREACHABLE,
                f"{address} did not answer as an MQTT broker; check the port, whether it uses "
                "TLS, and whether it wants a client certificate",
            )
        elif answer in _BAD_LOGIN:
            self._fail(
                Trouble.LOGIN_REFUSED,
                f"{address} refused the login ({answer}); check broker.username and the password",
            )
        else:
            self._fail(Trouble.CONNECTION_REFUSED, f"{address} refused the connection: {answer}")
        return None

    def _connected(self, attempt: Connection) -> None:
        self.connection, self._unanswered, session = attempt, 0, self.session
        if attempt.v5:
            self._speaks_v5.add(attempt.address)
        if session.persistent and session.known_filters and not attempt.resumed:
            self.on_trouble(
                Trouble.SESSION_LOST,
                f"{attempt.address} has lost our session, and with it whatever was sent while we "
                "were away; turn on the broker's persistence",
            )
        attempt.subscribe(session.filters, sorted(session.known_filters - set(session.filters)))

    def _check_grants(self, attempt: Connection) -> None:
        grants = dict(zip(self.session.filters, attempt.grants or (), strict=False))
        if refused := [f"{topic} ({code})" for topic, code in grants.items() if code.is_failure]:
            self._fail(
                Trouble.SUBSCRIPTION_REFUSED,
                f"{attempt.address} refused the subscription to {', '.join(refused)}; "
                "check its access rules",
            )
            return
        self.subscribed = True
        self.session.known_filters.update(grants)
        for topic in (topic for topic, code in grants.items() if code == 0):
            log.warning("%s is granted at QoS 0 only, so readings can be lost", topic)

    def _lost(self, attempt: Connection) -> None:
        steady = time.monotonic() - attempt.opened > _STEADY_S
        self._short_lives = 0 if steady else self._short_lives + 1
        # Try the same broker again at once: it holds our session.
        self._failures, self._turn = min(self._short_lives, 3), self._turn - 1
        reason = f" ({attempt.farewell})" if attempt.farewell is not None else ""
        rival = f"another client uses the id {self.session.client_id!r}"
        # Older brokers, and all on MQTT 3.1.1, hang up on the first of two namesakes in silence.
        if attempt.farewell == _TAKEN_OVER or self._short_lives >= _SHORT_LIVES_OF_A_RIVAL:
            cause = f"because {rival}; give each its own client_id"
            if attempt.farewell != _TAKEN_OVER:
                cause = f"again, perhaps {cause}. Or it forbids a topic; see broker.escape"
            self._fail(Trouble.DUPLICATE_CLIENT_ID, f"{attempt.address} dropped us {cause}")
        else:
            self._fail(Trouble.CONNECTION_LOST, f"lost the connection to {attempt.address}{reason}")

    def _fail(self, trouble: Trouble, explanation: str) -> None:
        self.close()
        rounds = min(self._failures // len(self._addresses), 10)
        delay_s = min(_FIRST_RETRY_S * 2**rounds, _LAST_RETRY_S) * random.uniform(0.5, 1)
        self._retry_at = time.monotonic() + delay_s
        self._turn, self._failures = self._turn + 1, self._failures + 1
        self.on_trouble(trouble, explanation)
