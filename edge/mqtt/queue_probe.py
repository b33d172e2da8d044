"""Notices when the broker's queue for our session has overflowed, which MQTT never reports.

Gaps in the readings cannot tell that from a plant that stood still. So we put numbered probes
through the same queue: if one that the broker confirmed is overtaken by a later one, it was
dropped. One is sent from a second connection just before we connect, when the queue is at its
longest. More are sent only while traffic is heavy or we have stalled.
"""

import logging
import math
import secrets
import time
from collections import deque
from collections.abc import Callable

from edge.mqtt.connection import Connection, Delivery, Message, Session
from edge.mqtt.inbox import Inbox

_TRIP_S, _ECHO_S = 3.0, 1.0  # for a whole round trip, and for the echo after the confirmation
_RETRY_TRIP_S = 600.0
_EVERY_S, _FIRST_GAP_S, _LAST_GAP_S = 5.0, 0.5, 60.0
_HEAVY, _HEAVY_GAP_S = 250, 0.1  # so many messages since the last look bring the next forward
_MAX_AWAITED, _MAX_HEARD = 20, 1000
_REDELIVERY_S = 45.0  # some brokers resend late what went to a node or link that had died
# A broker that drops the oldest keeps our probe. It then ends a backlog of the queue's very size.
_STOCK_QUEUE = 1000

Connect = Callable[[Session, Inbox], Connection]

log = logging.getLogger("forewarn")


class QueueProbe:
    def __init__(self, topic: str, session: Session, inbox: Inbox) -> None:
        self.topic, self._session, self._inbox = topic, session, inbox
        self.subscribed = topic in session.known_filters
        self.displaces_us = False  # the broker takes a second connection for a duplicate
        self._usable = False  # the broker has let a probe through since we last connected
        self._on_trial = False  # a second connection was made while the first was open
        self._retry_at = self._look_at = self._looked_at = -math.inf
        self._run, self._sent = secrets.token_hex(8), 0
        self._left_while_away = 0  # that probe's number
        self._awaited: deque[int] = deque()  # confirmed, and not yet heard
        self._heard: deque[int] = deque(maxlen=_MAX_HEARD)
        self._overtaken: dict[int, float] = {}  # when each counts as dropped
        self._grace_s, self._gap_s, self._received = 0.0, _FIRST_GAP_S, 0

    def before_connecting(self, connect: Connect, may_be_late: bool) -> None:
        """Blocks for a round trip, or raises OSError."""
        self._grace_s = _REDELIVERY_S * may_be_late
        self._awaited.clear()  # an attempt that failed may have left its probe at another broker
        if self.subscribed and self._round_trip(connect):
            self._usable, self._left_while_away = True, self._sent
            self._await(self._sent)

    def filters(self, connect: Connect, connection: Connection) -> list[str]:
        """Ours, if it is safe to subscribe: some brokers drop a client for a forbidden topic."""
        if not connection.resumed:
            self.subscribed = False
            self._awaited.clear()
        if connection.capabilities.qos and not self._usable and time.monotonic() >= self._retry_at:
            self._on_trial = True
            try:
                self._usable = self._round_trip(connect)
            except OSError as error:
                log.debug("cannot probe the broker's queue: %s", error)
        self._look_at, self._gap_s, self._received = -math.inf, _FIRST_GAP_S, 0
        return [self.topic] * self._usable

    def on_subscribed(self, granted: bool) -> None:
        self.subscribed, self._usable = granted or self.subscribed, granted
        self.displaces_us &= not self._on_trial
        self._on_trial = False

    def on_closed(self, by_the_broker: bool) -> None:
        """What was on its way to us may come again late, so it proves nothing."""
        if self._on_trial and by_the_broker:
            self.displaces_us, self._retry_at = True, time.monotonic() + _RETRY_TRIP_S
            log.warning(
                "the broker dropped us when we opened a second connection, so we cannot notice "
                "when its queue overflows (Mosquitto: use_username_as_clientid)"
            )
        self._usable = self._on_trial = False
        self._awaited.clear()
        self._overtaken.clear()

    def overflowed(self, connection: Connection) -> bool:
        """Call it after each poll. It also sends the probe that is due."""
        now = time.monotonic()
        while self._inbox.probes:
            self._hear(*self._inbox.probes.pop(0), now)
        if dropped := now >= min(self._overtaken.values(), default=math.inf):
            self._overtaken.clear()
        heavy = connection.received - self._received >= _HEAVY and len(self._awaited) < _MAX_AWAITED
        due = now >= (self._looked_at + _HEAVY_GAP_S if heavy else self._look_at)
        if due and self._usable and connection.has_room:
            self._look(connection, heavy, now)
        return dropped

    def _hear(self, payload: object, place: int, now: float) -> None:
        if (number := self._number(payload)) is None:
            return
        self._heard.append(number)
        self._overtaken.pop(number, None)
        while self._awaited and self._awaited[0] <= number:
            if (earlier := self._awaited.popleft()) != number:
                self._overtaken[earlier] = now + self._grace_s
        self._gap_s = _FIRST_GAP_S
        if number == self._left_while_away and place == _STOCK_QUEUE:
            # It may be chance, so it is not counted as an overflow.
            log.warning(
                "the backlog was exactly %d messages; if the broker's queue holds no more, it has "
                "dropped the oldest readings (EMQX: raise mqtt.max_mqueue_len)",
                _STOCK_QUEUE,
            )

    def _look(self, connection: Connection, heavy: bool, now: float) -> None:
        inbox, self._received, self._looked_at = self._inbox, connection.received, now
        unsaved = inbox.arrived[inbox.journalled : inbox.journalled + 1]
        stalled = bool(unsaved) and time.time() - unsaved[0] > _EVERY_S
        self._look_at = now + _EVERY_S
        if self._awaited:
            # The full queue may drop this one too.
            self._look_at = now + self._gap_s
            self._gap_s = _FIRST_GAP_S if heavy else min(2 * self._gap_s, _LAST_GAP_S)
        if self._awaited or stalled or heavy:
            connection.send(self._next(), self._on_delivery)

    def _on_delivery(self, message: Message, delivery: Delivery, _: object) -> None:
        if delivery is Delivery.DENIED:
            self._usable = False
        elif delivery is Delivery.CONFIRMED and message.id not in self._heard:
            self._await(message.id)

    def _await(self, number: int) -> None:
        """Behind a long backlog the oldest are kept: they met the queue at its longest."""
        if len(self._awaited) < _MAX_AWAITED:
            self._awaited.append(number)

    def _next(self) -> Message:
        self._sent += 1
        payload = f'{{"run":"{self._run}","probe":{self._sent}}}'
        return Message(self.topic, payload.encode(), id=self._sent)

    def _number(self, payload: object) -> int | None:
        """None if it is not from this run."""
        prefix = f'{{"run":"{self._run}","probe":'.encode()
        if isinstance(payload, bytes) and payload.startswith(prefix):
            digits = payload[len(prefix) : -1][:18]
            return int(digits) if digits.isdigit() else None
        return None

    def _round_trip(self, connect: Connect) -> bool:
        """Whether a second connection could send a probe, and hear it."""
        # Not a clean session: on a broker that makes the login the id, that would wipe ours.
        session = Session(f"{self._session.client_id}-probe", persistent=True)
        inbox, outcomes = Inbox(probe_topic=self._inbox.probe_topic), list[Delivery]()
        side, deadline = connect(session, inbox), time.monotonic() + _TRIP_S

        def wait(condition: Callable[[], object], until: float) -> bool:
            while not condition() and side.alive and (left_s := until - time.monotonic()) > 0:
                side.poll(left_s)
            return bool(condition())

        def echoed() -> bool:
            return any(self._number(payload) == self._sent for payload, _ in inbox.probes)

        try:
            if not (wait(lambda: side.accepted, deadline) and side.capabilities.qos):
                return False
            side.subscribe([self.topic], [])
            if wait(lambda: side.grants, deadline) and side.grants and side.grants[0] == 1:
                side.send(self._next(), lambda _, delivery, __: outcomes.append(delivery))
                wait(lambda: outcomes, deadline)
            if outcomes == [Delivery.CONFIRMED] and wait(echoed, time.monotonic() + _ECHO_S):
                return True
            self._retry_at = time.monotonic() + _RETRY_TRIP_S
            log.warning(
                "we cannot notice when the broker's queue overflows; let the gateway publish and "
                "subscribe to %s",
                self.topic,
            )
            return False
        finally:
            if side.alive and side.grants:
                side.subscribe([], [self.topic])
            side.close()
