"""One connection to one broker, from CONNECT until it drops. It runs in the caller's thread."""

import math
import secrets
import select
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import msgspec
from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge.config.broker import Address, Broker
from edge.mqtt.bulk_receive import BulkClient
from edge.mqtt.capabilities import Capabilities
from edge.mqtt.credentials import Credentials
from edge.mqtt.inbox import Inbox
from edge.mqtt.reasons import KEEPALIVE_TIMEOUT, BrokerReason
from edge.mqtt.receive_window import ReceiveWindow
from edge.mqtt.suspects import Suspects
from edge.mqtt.throttle import Throttle, abbreviated

STOCK_WINDOW = 20  # unacknowledged messages that a broker allows when nothing else is agreed
MAX_WINDOW = 65_535
_SEND_WINDOW = 1000
_CONNECT_TIMEOUT_S = 5.0
_NO_DELAY = socket.IPPROTO_TCP, socket.TCP_NODELAY
# A broker with Nagle's algorithm on holds its next packets until TCP has answered the last.
_QUICK_ACK = socket.IPPROTO_TCP, getattr(socket, "TCP_QUICKACK", socket.TCP_NODELAY)
_THROTTLED_WAIT_S = 0.05
_FILTERS_PER_PACKET = 8  # the most that AWS takes
_PUBLISH_OVERHEAD = 10  # bytes: the fixed header, the topic's length, a packet id, no properties


class Message(msgspec.Struct, frozen=True):
    topic: str
    payload: bytes
    retain: bool = False
    id: int = 0  # for the sender's own use
    qos: int = 1

    @property
    def must_arrive(self) -> bool:
        """It is a state that subscribers rely on, and that nothing will repeat."""
        return self.retain and self.qos > 0


class Delivery(Enum):
    CONFIRMED = "confirmed"
    DENIED = "denied"
    FATAL = "fatal"  # the broker dropped the connection because of it
    UNKNOWN = "unknown"  # the connection dropped first


OnDelivery = Callable[[Message, Delivery, BrokerReason | None], None]


@dataclass(slots=True)
class Session:
    """What a client presents to the broker on each connection: its id, subscriptions and will."""

    client_id: str
    filters: Sequence[str] = ()
    persistent: bool = False
    will: Message | None = None
    max_payload: int = 1 << 20
    known_filters: set[str] = field(default_factory=set)  # that the broker holds for this session


def random_client_id() -> str:
    """For a clean session: using the configured id would disconnect a running gateway."""
    return f"forewarn-{secrets.token_hex(7)}"


class Connection:
    def __init__(
        self,
        address: Address,
        v5: bool,
        broker: Broker,
        credentials: Credentials,
        session: Session,
        inbox: Inbox,
        offer: Capabilities,
        suspects: Suspects,
    ) -> None:
        """Blocks until the socket is open, or raises OSError. The will keeps within `offer`."""
        self.address, self.v5 = address, v5
        self.capabilities = offer
        self.accepted = False
        self.resumed = False  # the broker still had our session
        self.grants: list[ReasonCode] | None = None  # the answer to SUBSCRIBE
        self.reason: BrokerReason | None = None  # for refusing or dropping us
        self.timed_out = False  # a keepalive ping went unanswered
        self._escapes = broker.escapes
        self.receive_window = ReceiveWindow(MAX_WINDOW if v5 else STOCK_WINDOW)
        self._low_water = 1
        self._window = STOCK_WINDOW
        self._in_flight: dict[int, tuple[Message, OnDelivery]] = {}
        self._oldest_since = 0.0  # when the first of those became the first
        self._suspects, self._one_at_a_time = suspects, False
        self._quotas = broker.cloud_quotas
        self._throttle = Throttle(self._quotas) if self._quotas else None
        self._answers: dict[int, list[ReasonCode]] = {}  # to each SUBSCRIBE, by its packet id
        # A new client each time: paho would resend its own backlog out of order with ours.
        self._client = client = BulkClient(
            inbox,
            session.max_payload,
            callback_api_version=CallbackAPIVersion.VERSION2,
            client_id=session.client_id,
            clean_session=None if v5 else not session.persistent,
            protocol=MQTTv5 if v5 else MQTTv311,
            transport="websockets" if address.websocket else "tcp",
            reconnect_on_failure=False,
        )
        client.connect_timeout, client.max_inflight_messages = _CONNECT_TIMEOUT_S, 0
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_socket_open = lambda *_: client.set_socket_option(*_NO_DELAY)
        client.ws_set_options(address.path or "/mqtt")
        if address.secure:
            client.tls_set_context(credentials.tls)
        if broker.username:
            client.username_pw_set(broker.username, credentials.password)
        if will := session.will:
            client.will_set(self._topic(will), will.payload, offer.qos, offer.retain)
        options: dict[str, Any] = {}
        if v5:
            properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = MAX_WINDOW
            properties.SessionExpiryInterval = broker.session_expiry_s * session.persistent
            options = {"clean_start": not session.persistent, "properties": properties}
        client.connect(address.host, address.port, broker.keepalive_s, **options)
        self.opened = time.monotonic()

    @property
    def protocol(self) -> str:
        return "5" if self.v5 else "3.1.1"

    @property
    def alive(self) -> bool:
        return self._client.socket() is not None

    @property
    def has_room(self) -> bool:
        """Whether one more message can be sent without queueing in memory."""
        window = 1 if self._one_at_a_time else self._window
        return self.alive and len(self._in_flight) < window and not self._client.want_write()

    @property
    def received(self) -> int:
        return self._client.received

    @property
    def unconfirmed(self) -> list[str]:
        """The topics of the messages in flight, the oldest first."""
        return [message.topic for message, _ in self._in_flight.values()]

    @property
    def unanswered_s(self) -> float:
        """How long the oldest message in flight has been next in line for an answer."""
        return time.monotonic() - self._oldest_since if self._in_flight else 0.0

    @property
    def retry_send_in_s(self) -> float:
        """The broker's answers make room for waiting messages; under a quota, so does time."""
        return _THROTTLED_WAIT_S if self._throttle else math.inf

    def accepts(self, message: Message) -> bool:
        """Whether this one can be sent now, given that there is room."""
        self._one_at_a_time = message.topic in self._suspects.strikes
        if self._one_at_a_time and (self._in_flight or self.grants is None):
            return False
        return not self._throttle or self._throttle.allows(message.topic, time.monotonic())

    def payload_room(self, message: Message) -> int:
        """The most bytes that the broker takes on the message's topic."""
        topic_bytes = len(self._topic(message).encode())
        return self.capabilities.packet_bytes - _PUBLISH_OVERHEAD - topic_bytes

    @property
    def descriptors(self) -> list[int]:
        """To wait on elsewhere."""
        return [sock.fileno()] if (sock := self._client.socket()) else []

    def wake_after(self, size: int) -> None:
        """Fewer bytes than this do not end a wait, though they are read when it ends."""
        if size != self._low_water:
            self._low_water = size
            self._client.set_socket_option(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    def poll(self, timeout_s: float, read: bool = True, others: Sequence[int] = ()) -> set[int]:
        """Also wakes for those other descriptors, and returns the ones that are ready."""
        client = self._client
        if not (sock := client.socket()):
            return set()
        client.flush()
        if not read:
            self._oldest_since = time.monotonic()  # its answer may be waiting, unread
        poller, own = select.poll(), sock.fileno()
        poller.register(own, select.POLLIN * read | select.POLLOUT * client.want_write())
        for other in others:
            poller.register(other, select.POLLIN)
        # TLS may hold decrypted bytes that polling the socket does not show.
        buffered = read and getattr(sock, "pending", int)()
        ready = dict(poller.poll(0 if buffered else timeout_s * 1000))
        if ready.pop(own, 0) & ~select.POLLOUT or buffered or (read and self._low_water > 1):
            client.receive()
            client.set_socket_option(*_QUICK_ACK)
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        return set(ready)

    def subscribe(self, filters: Sequence[str], dropped: Sequence[str]) -> None:
        for some in _in_packets(dropped):
            self._client.unsubscribe(some)
        self.grants = None if filters else []
        for some in _in_packets(filters):
            _, mid = self._client.subscribe([(topic, 1) for topic in some])
            self._answers[mid or 0] = []

    def send(self, message: Message, on_delivery: OnDelivery) -> None:
        """At QoS 0 there is no answer, and the message counts as confirmed at once. Such messages
        go out together, at the next `flush` or `poll`."""
        now, can = time.monotonic(), self.capabilities
        traced = self._one_at_a_time or self._suspects.wary(now)
        qos, retain = min(message.qos or int(traced), can.qos), message.retain and can.retain
        if self._throttle:
            self._throttle.sent(message.topic, len(message.payload), retain, now)
        if not qos:
            self._client.publish_later(self._topic(message), message.payload, retain)
            on_delivery(message, Delivery.CONFIRMED, None)
            return
        self.flush()
        sent = self._client.publish(self._topic(message), message.payload, qos, retain)
        if not self._in_flight:
            self._oldest_since = now
        self._in_flight[sent.mid] = message, on_delivery

    def flush(self) -> None:
        self._client.flush()

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        if packet_ids:
            self._client.acknowledge(packet_ids)
            self._client.set_socket_option(*_QUICK_ACK)

    def close(self, outcome: Delivery = Delivery.UNKNOWN) -> None:
        """`outcome` is what becomes of the messages in flight."""
        if sock := self._client.socket():
            self._client.flush()
            self._client.disconnect()
            sock.close()
        # The newest first, so that each can go back to the front of its queue.
        for message, on_delivery in reversed(self._in_flight.values()):
            on_delivery(message, outcome, self.reason)
        self._in_flight.clear()

    def _topic(self, message: Message) -> str:
        topic = message.topic.translate(self._escapes) if self._escapes else message.topic
        # What we retain names its machine in the payload too, so its topic may be cut.
        if self._quotas and message.retain:
            return abbreviated(topic, self._quotas.topic_bytes)
        return topic

    def _on_connect(self, _: Any, __: Any, flags: Any, code: ReasonCode, properties: Any) -> None:
        self.accepted, self.resumed = not code.is_failure, flags.session_present
        self.reason = BrokerReason.of(code, properties) if code.is_failure else None
        self.capabilities = self.capabilities.narrowed(properties)
        if self.v5:
            self._window = min(getattr(properties, "ReceiveMaximum", MAX_WINDOW), _SEND_WINDOW)

    def _on_subscribe(self, _: Any, __: Any, mid: int, grants: list[ReasonCode], ___: Any) -> None:
        self._answers[mid] = grants
        if all(self._answers.values()):
            self.grants = [grant for answer in self._answers.values() for grant in answer]

    def _on_publish(self, _: Any, __: Any, mid: int, code: ReasonCode, properties: Any) -> None:
        if mid not in self._in_flight:
            return
        if mid == next(iter(self._in_flight)):
            self._oldest_since = time.monotonic()
        message, on_delivery = self._in_flight.pop(mid)
        self._suspects.strikes.pop(message.topic, None)
        if code.is_failure:
            on_delivery(message, Delivery.DENIED, BrokerReason.of(code, properties))
        else:
            on_delivery(message, Delivery.CONFIRMED, None)

    def _on_disconnect(
        self, _: Any, __: Any, flags: Any, code: ReasonCode, properties: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self.reason = BrokerReason.of(code, properties)
        elif code == KEEPALIVE_TIMEOUT:
            self.timed_out = True


def _in_packets(filters: Sequence[str]) -> list[list[str]]:
    starts = range(0, len(filters), _FILTERS_PER_PACKET)
    return [list(filters[start : start + _FILTERS_PER_PACKET]) for start in starts]
