"""One connection to one broker, from CONNECT until it drops. It runs in the caller's thread."""

import secrets
import select
import socket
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

from edge.config.broker import Broker
from edge.core.broker_url import Address
from edge.mqtt.bulk_receive import BulkClient
from edge.mqtt.credentials import Credentials
from edge.mqtt.inbox import Inbox

STOCK_WINDOW = 20  # unacknowledged messages that a broker allows when nothing else is agreed
MAX_WINDOW = 65_535
_SEND_WINDOW = 1000
_CONNECT_TIMEOUT_S = 5.0
_KEEPALIVE_TIMEOUT = 141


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
    """Who we are to the broker."""

    client_id: str
    filters: Sequence[str] = ()
    persistent: bool = False
    will: Message | None = None
    max_payload: int = 1 << 20
    known_filters: set[str] = field(default_factory=set)  # subscribed to at some time


def passing_id() -> str:
    """For a clean session. Never the configured client id, which is the gateway's."""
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
        self.answer: ReasonCode | None = None  # to CONNECT
        self.resumed = False
        self.grants: list[ReasonCode] | None = None  # the answer to SUBSCRIBE
        self.farewell: ReasonCode | None = None  # the broker's reason for dropping us
        self.fell_silent = False
        self._escapes = {ord(character): f"%{ord(character):02X}" for character in broker.escape}
        self._window = STOCK_WINDOW
        self._flying: dict[int, tuple[Message, OnDelivery]] = {}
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
        client.on_socket_open = lambda *_: self._set_tcp(socket.TCP_NODELAY)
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
        """For one more message, without piling anything up in memory."""
        client = self._client
        return self.alive and len(self._flying) < self._window and not client.want_write()

    def poll(self, timeout_s: float, read: bool = True) -> None:
        client = self._client
        if not (sock := client.socket()):
            return
        poller = select.poll()
        poller.register(sock, select.POLLIN * read | select.POLLOUT * client.want_write())
        buffered = read and client.has_buffered()
        happened = sum(flags for _, flags in poller.poll(0 if buffered else timeout_s * 1000))
        if buffered or happened & ~select.POLLOUT:
            client.receive()
            # A broker with Nagle's algorithm on holds its next packets until ours are answered.
            self._set_tcp(getattr(socket, "TCP_QUICKACK", socket.TCP_NODELAY))
        if client.want_write():
            client.loop_write()
        client.loop_misc()

    def subscribe(self, filters: Sequence[str], dropped: Sequence[str]) -> None:
        if dropped:
            self._client.unsubscribe(list(dropped))
        self.grants = None if filters else []
        if filters:
            self._client.subscribe([(topic, 1) for topic in filters])

    def send(self, message: Message, on_delivery: OnDelivery | None) -> None:
        """At QoS 1 if someone wants to know the outcome, else at QoS 0."""
        topic, qos = message.topic.translate(self._escapes), int(on_delivery is not None)
        sent = self._client.publish(topic, message.payload, qos, message.retain)
        if on_delivery:
            self._flying[sent.mid] = message, on_delivery

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        self._client.acknowledge(packet_ids)

    def close(self) -> None:
        if sock := self._client.socket():
            self._client.disconnect()
            sock.close()
        # The newest first, so that each can go back to the front of its queue.
        for message, on_delivery in reversed(self._flying.values()):
            on_delivery(message, Delivery.UNKNOWN)
        self._flying.clear()

    def _set_tcp(self, option: int) -> None:
        if sock := self._client.tcp_socket():
            sock.setsockopt(socket.IPPROTO_TCP, option, 1)

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self.answer, self.resumed = reason, flags.session_present
        if self.v5:
            self._window = min(getattr(properties, "ReceiveMaximum", MAX_WINDOW), _SEND_WINDOW)

    def _on_subscribe(self, _: Any, __: Any, mid: int, grants: list[ReasonCode], ___: Any) -> None:
        self.grants = grants

    def _on_publish(self, _: Any, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        if flying := self._flying.pop(mid, None):
            message, on_delivery = flying
            on_delivery(message, Delivery.DENIED if reason.is_failure else Delivery.CONFIRMED)

    def _on_disconnect(self, _: Any, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self.farewell = reason
        elif reason == _KEEPALIVE_TIMEOUT:
            self.fell_silent = True
