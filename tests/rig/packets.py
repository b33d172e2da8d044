"""MQTT packets as bytes, and a publisher made of them that is fast enough to load a gateway."""

import socket
import time


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def packet(header, body):
    return bytes([header]) + varint(len(body)) + body


def publish(topic, payload, mid, properties=None, flags=0):
    """QoS 1 if there is a `mid`; MQTT 5 if there are `properties`, even empty ones."""
    body = len(topic).to_bytes(2) + topic + (mid.to_bytes(2) if mid else b"")
    body += b"" if properties is None else varint(len(properties)) + properties
    return packet(0x30 | 2 * bool(mid) | flags, body + payload)


def encode(messages):
    return [publish(topic, body, n % 65_535 + 1) for n, (topic, body) in enumerate(messages)]


def fire(port, packets, burst=500, per_second=None, before_burst=None):
    """Sends QoS 1 packets from `encode`. The broker confirms each burst before the next."""
    with (
        socket.create_connection(("127.0.0.1", port), timeout=60) as sock,
        sock.makefile("rb") as rx,
    ):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(packet(0x10, b"\x00\x04MQTT\x04\x02\x00\x00\x00\x00"))
        assert rx.read(4) == b"\x20\x02\x00\x00"
        began = time.monotonic()
        for start in range(0, len(packets), burst):
            if per_second:
                time.sleep(max(began + start / per_second - time.monotonic(), 0))
            if before_burst:
                before_burst(start)
            part = packets[start : start + burst]
            sock.sendall(b"".join(part))
            for done in range(0, len(part), 10):
                # Or the broker, with Nagle's algorithm on, waits 40 ms for our TCP to answer.
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, "TCP_QUICKACK", 1), 1)
                assert rx.read(4 * min(10, len(part) - done))
