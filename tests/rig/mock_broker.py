"""A broker that routes nothing, for what no setting of Mosquitto's shows."""

import socket
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.rig.packets import packet, publish

CONNECT, PUBLISH, PUBACK, SUBSCRIBE, UNSUBSCRIBE, PING = 1, 3, 4, 8, 10, 12
HANG_UP, IGNORE = b"hang up", b""


class Published(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    retain: bool
    at: float


def _properties(kind, values):
    properties = Properties(kind)
    for name, value in values.items():
        setattr(properties, name, value)
    return properties.pack()


def connack(code=0, **properties):
    """One that accepts says that the session is present."""
    return packet(0x20, bytes([not code, code]) + _properties(PacketTypes.CONNACK, properties))


def disconnect(code, **properties):
    return packet(0xE0, bytes([code]) + _properties(PacketTypes.DISCONNECT, properties))


class MockBroker:
    """Takes everything, unless a hook returns a packet to answer with, HANG_UP or IGNORE."""

    def __init__(self, on_connect=None, on_publish=None, on_subscribe=None, tls=None, echo=False):
        """With `echo`, a message comes back if its topic was the latest subscription."""
        self.echo, self.acknowledged = echo, []
        hooks = on_connect, on_publish, on_subscribe
        self.on_connect, self.on_publish, self.on_subscribe = (
            hook or (lambda _: None) for hook in hooks
        )
        self.connects, self.subscribes, self.taken, self.alpn = [], [], [], []
        self._tls, self._peers = tls, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtts://localhost:{self.port}" if tls else f"mqtt://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for sock in (self._listener, *self._peers):
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def send(self, data):
        """To the latest client."""
        self._peers[-1].sendall(data)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                peer, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, plain):
        with suppress(OSError, IndexError), plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer = self._tls.wrap_socket(plain, server_side=True) if self._tls else plain
            self._peers.append(peer)
            if self._tls:
                self.alpn.append(peer.selected_alpn_protocol())
            with peer, peer.makefile("rb") as stream:
                v5 = None
                while True:
                    header, body = _read_packet(stream)
                    v5 = body[6] == 5 if v5 is None else v5
                    if (answer := self._answer(header, body, v5)) is HANG_UP:
                        return
                    peer.sendall(answer)
                    if answer[:1] == b"\xe0":
                        return

    def _answer(self, header, body, v5):
        kind = header >> 4
        if kind == CONNECT:
            self.connects.append(time.monotonic())
            usual = connack() if v5 else packet(0x20, b"\1\0")
            return self.on_connect(body) or usual
        if kind in (SUBSCRIBE, UNSUBSCRIBE):
            filters, rest = [], body[2 + v5 :]
            while rest:
                topic, rest = _string(rest)
                filters, rest = [*filters, topic], rest[kind == SUBSCRIBE :]
            self.subscribes.append(filters)
            granted = packet(0x90, body[:2] + b"\0" * v5 + b"\1" * len(filters))
            return (self.on_subscribe(filters) or granted) if kind == SUBSCRIBE else IGNORE
        if kind == PUBLISH:
            (topic, rest), qos = _string(body), header >> 1 & 3
            message = Published(
                topic, rest[2 * qos + v5 :], qos, bool(header & 1), time.monotonic()
            )
            if (answer := self.on_publish(message)) is not None:
                return answer
            self.taken.append(message)
            answer = packet(0x40, rest[:2]) if qos else IGNORE
            if self.echo and self.subscribes[-1:] == [[topic]]:
                answer += publish(topic.encode(), message.payload, None, b"" if v5 else None)
            return answer
        if kind == PUBACK:
            self.acknowledged.append(int.from_bytes(body[:2]))
        return packet(0xD0, b"") if kind == PING else IGNORE


def _read_packet(stream):
    header, length, shift = stream.read(1)[0], 0, 0
    while (byte := stream.read(1)[0]) > 127:
        length, shift = length | (byte & 127) << shift, shift + 7
    return header, stream.read(length | byte << shift)


def _string(data):
    end = 2 + int.from_bytes(data[:2])
    return data[2:end].decode(), data[end:]
