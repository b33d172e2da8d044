"""One connection to one broker, from CONNECT until it drops. It runs in the caller's thread."""

import os
import secrets
import select
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge.config.broker import Address, Broker
from edge.core.errors import UserError
from edge.mqtt.bulk_receive import BulkClient
from edge.mqtt.inbox import Inbox
from edge.mqtt.receive_window import ReceiveWindow

STOCK_WINDOW = 20  # unacknowledged messages that a broker allows when nothing else is agreed
MAX_WINDOW = 65_535
_SEND_WINDOW = 1000
_CONNECT_TIMEOUT_S = 5.0
_KEEPALIVE_TIMEOUT = 141
_NO_DELAY = socket.IPPROTO_TCP, socket.TCP_NODELAY
# A broker with Nagle's algorithm on holds its next packets until TCP has answered the last.
_QUICK_ACK = socket.IPPROTO_TCP, getattr(socket, "TCP_QUICKACK", socket.TCP_NODELAY)


@dataclass(frozen=True, slots=True)
class Credentials:
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None


def load_credentials(broker: Broker) -> Credentials:
    """The password and the TLS context. They are read at the start, so a mistake shows at once."""
    password = os.environ.get("FOREWARN_PASSWORD")
    if file := broker.password_file:
        try:
            password = file.read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            # What names no file may be the password itself.
            named = f" {file}" if os.path.exists(file) else ", which must name a file"  # noqa: PTH110
            raise UserError(f"cannot read broker.password_file{named}: {cause}") from None
    secure = any(address.secure for address in broker.addresses)
    return Credentials(password, _tls_context(broker) if secure else None)


def _tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise UserError(f"cannot use broker.ca_file {broker.ca_file}: {error}") from None
    try:
        if broker.cert_file:
            # With an empty password an encrypted key fails, where it would prompt and hang.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    except OSError as error:
        raise UserError(
            f"cannot use broker.cert_file {broker.cert_file} with its unencrypted key: {error}"
        ) from None
    return context


@dataclass(frozen=True, slots=True)
class Message:
    topic: str
    payload: bytes
    retain: bool = False
    id: int = 0  # for the sender's own use


class Delivery(Enum):
    CONFIRMED = "confirmed"
    DENIED = "denied"
    UNKNOWN = "unknown"  # the connection dropped first


OnDelivery = Callable[[Message, Delivery], None]


@dataclass(slots=True)
class Session:
    """What a client presents to the broker on each connection: its id, subscriptions and will."""

    client_id: str
    filters: Sequence[str] = ()
    persistent: bool = False
    will: Message | None = None
    max_payload: int = 1 << 20
    known_filters: set[str] = field(default_factory=set)  # ever subscribed to in this session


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
    ) -> None:
        """Blocks until the socket is open, or raises OSError."""
        self.address, self.v5 = address, v5
        self.connack: ReasonCode | None = None  # None until the broker answers
        self.resumed = False  # the broker still had our session
        self.grants: list[ReasonCode] | None = None  # the answer to SUBSCRIBE
        self.disconnect_reason: ReasonCode | None = None  # if the broker gave one
        self.timed_out = False  # a keepalive ping went unanswered
        self._escapes = {ord(character): f"%{ord(character):02X}" for character in broker.escape}
        self.receive_window = ReceiveWindow(MAX_WINDOW if v5 else STOCK_WINDOW)
        self._low_water = 1
        self._window = STOCK_WINDOW
        self._in_flight: dict[int, tuple[Message, OnDelivery]] = {}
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
            client.will_set(will.topic.translate(self._escapes), will.payload, qos=1, retain=True)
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
        client = self._client
        return self.alive and len(self._in_flight) < self._window and not client.want_write()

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
        if dropped:
            self._client.unsubscribe(list(dropped))
        self.grants = None if filters else []
        if filters:
            self._client.subscribe([(topic, 1) for topic in filters])

    def send(self, message: Message, on_delivery: OnDelivery | None) -> None:
        """Publishes at QoS 1 if there is a callback for the outcome, else at QoS 0."""
        topic, qos = message.topic.translate(self._escapes), int(on_delivery is not None)
        sent = self._client.publish(topic, message.payload, qos, message.retain)
        if on_delivery:
            self._in_flight[sent.mid] = message, on_delivery

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        if packet_ids:
            self._client.acknowledge(packet_ids)
            self._client.set_socket_option(*_QUICK_ACK)

    def close(self) -> None:
        if sock := self._client.socket():
            self._client.disconnect()
            sock.close()
        # The newest first, so that each can go back to the front of its queue.
        for message, on_delivery in reversed(self._in_flight.values()):
            on_delivery(message, Delivery.UNKNOWN)
        self._in_flight.clear()

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self.connack, self.resumed = reason, flags.session_present
        if self.v5:
            self._window = min(getattr(properties, "ReceiveMaximum", MAX_WINDOW), _SEND_WINDOW)

    def _on_subscribe(self, _: Any, __: Any, mid: int, grants: list[ReasonCode], ___: Any) -> None:
        self.grants = grants

    def _on_publish(self, _: Any, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        if in_flight := self._in_flight.pop(mid, None):
            message, on_delivery = in_flight
            on_delivery(message, Delivery.DENIED if reason.is_failure else Delivery.CONFIRMED)

    def _on_disconnect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self.disconnect_reason = reason
        elif reason == _KEEPALIVE_TIMEOUT:
            self.timed_out = True
