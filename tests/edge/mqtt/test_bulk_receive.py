"""The bulk receiver beside stock paho, on the same bytes."""

import socket

import paho.mqtt.client as paho
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.mqtt.bulk_receive import BulkClient
from edge.mqtt.inbox import Inbox, Withheld
from tests.rig.packets import packet, publish

API = paho.CallbackAPIVersion.VERSION2
PROPERTIES = [b"", b"\x01\x01", b"\x26\x00\x01k\x00\xc8" + b"v" * 200]


def run(client, pieces, read):
    """Delivers each piece through a real socket. Returns the SUBACKs that paho handled."""
    near, far = socket.socketpair()
    near.setblocking(False)
    client._sock, subscribed = near, []
    client.on_subscribe = lambda _, __, mid, *___: subscribed.append(mid)
    with near, far:
        for piece in pieces:
            far.sendall(piece)
            read(near)
    return subscribed


def stock(stream, v5):
    client = paho.Client(API, protocol=paho.MQTTv5 if v5 else paho.MQTTv311, manual_ack=True)
    received = []
    client.on_message = lambda _, __, m: received.append(
        (m.topic.encode(), Withheld.RETAINED if m.retain else m.payload, m.mid)
    )

    def read(near):
        for _ in range(20):
            client.loop_read()

    return received, run(client, [stream], read)


def bulk(pieces, v5, limit=1 << 20):
    inbox = Inbox()
    protocol = paho.MQTTv5 if v5 else paho.MQTTv311
    client = BulkClient(inbox, limit, callback_api_version=API, protocol=protocol)
    subscribed = run(client, pieces, lambda _: client.receive())
    ids = map(int.from_bytes, inbox.packet_ids)
    return (list(zip(inbox.topics, inbox.payloads, ids, strict=True)), subscribed), client


@st.composite
def streams(draw, sizes):
    v5, stream = draw(st.booleans()), b""
    for _ in range(draw(st.integers(1, 8))):
        mid = draw(st.integers(1, 65_535))
        kind = draw(st.sampled_from(["qos1", "qos1", "qos0", "suback", "pingresp"]))
        if kind == "suback":
            stream += packet(0x90, mid.to_bytes(2) + b"\x00" * v5 + b"\x01")
        elif kind == "pingresp":
            stream += packet(0xD0, b"")
        else:
            stream += publish(
                draw(st.text(min_size=1, max_size=8)).encode(),
                draw(st.binary(max_size=4)) + b"\x32" * draw(st.sampled_from(sizes)),
                mid if kind == "qos1" else 0,
                draw(st.sampled_from(PROPERTIES)) if v5 else None,
                flags=draw(st.sampled_from([0, 0, 1, 8 * (kind == "qos1")])),
            )
    return stream, v5


@settings(max_examples=25)
@given(streams([0, 5, 120]))
def test_it_agrees_with_stock_paho_split_at_every_offset(case):
    stream, v5 = case
    expected = stock(stream, v5)
    for offset in range(len(stream)):
        assert bulk([stream[:offset], stream[offset:]], v5)[0] == expected
    assert bulk([stream[at : at + 1] for at in range(len(stream))], v5)[0] == expected


@given(streams([0, 127, 128, 16_380, 17_000]), st.sets(st.integers(0, 40_000), max_size=10))
def test_it_agrees_on_long_packets_split_anywhere(case, cuts):
    stream, v5 = case
    edges = [0, *sorted(cuts), len(stream) + 40_000]
    pieces = [stream[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    assert bulk(pieces, v5)[0] == stock(stream, v5)


@given(streams([0, 5, 120, 17_000]))
def test_it_agrees_on_packets_whose_layout_is_cached(case):
    stream, v5 = case
    received, subscribed = stock(stream, v5)
    assert bulk([stream, stream[:7], stream[7:]], v5)[0] == (received * 2, subscribed * 2)


def test_properties_are_not_taken_for_the_payload_of_a_packet_as_long():
    stream = publish(b"t", b"abc", 1, b"") + publish(b"t", b"c", 2, b"\x01\x01")
    assert bulk([stream], v5=True)[0][0] == [(b"t", b"abc", 1), (b"t", b"c", 2)]


def test_an_oversized_payload_is_never_buffered_and_its_neighbours_arrive():
    stream = b"".join(
        publish(b"t", b"x" * size, n + 1, b"") for n, size in enumerate([9, 11, 900_000, 1])
    )
    held = []
    inbox = Inbox()
    client = BulkClient(inbox, 10, callback_api_version=API, protocol=paho.MQTTv5)
    for at in range(0, len(stream), 1000):
        assert client.feed(stream[at : at + 1000])
        held.append(len(client._unparsed))
    assert inbox.payloads == [b"x" * 9, Withheld.TOO_LARGE, Withheld.TOO_LARGE, b"x"]
    assert [int.from_bytes(mid) for mid in inbox.packet_ids] == [1, 2, 3, 4]
    assert max(held) < 140_000


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param(b"\x32\xff\xff\xff\xff\x01", id="a five-byte length"),
        pytest.param(packet(0x32, b"\x00\x09abc") + bytes(20), id="a topic past its packet"),
        pytest.param(packet(0x34, b"\x00\x01t\x00\x01\x00"), id="QoS 2"),
    ],
)
def test_a_malformed_stream_ends_the_connection(stream):
    (received, _), client = bulk([stream], v5=True)
    assert (received, client.socket()) == ([], None)


def test_ids_from_an_earlier_connection_are_never_acknowledged():
    inbox = Inbox([b"t"], [b"old"], [b"\x00\x01"])
    inbox.void_ids()
    client = BulkClient(inbox, 100, callback_api_version=API)
    client.feed(publish(b"t", b"new", 7))
    assert inbox.remove(2) == [b"\x00\x07"]
