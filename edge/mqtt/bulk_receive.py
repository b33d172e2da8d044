"""A paho client that works in bulk. This is the one place that uses paho's private names.

Stock paho makes several system calls and objects for each message. This reads the socket in large
chunks, parses the PUBLISH packets itself, and hands every other packet to paho as if it came from
the socket. paho still does the connecting, TLS, keepalive and publishing.
"""

import time
from struct import Struct
from typing import Any, cast

from paho.mqtt.client import PUBACK, PUBLISH, Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from edge.mqtt.inbox import Inbox, Retained, Withheld
from edge.mqtt.reasons import TOO_LARGE

_READ_BYTES, _WRITE_BYTES = 1 << 16, 1 << 15
_MAX_RECEIVE_BYTES = 1 << 19  # `receive` then returns, however fast messages come
_HEADER_BYTES = 1 << 17  # room for the longest topic, and for properties
_PREFIX = 5  # bytes that hold the flags, length and topic length of a packet under 16 kB
_MAX_LAYOUTS = 4096
_ACK = bytes([PUBACK, 2])


class BulkClient(Client):
    def __init__(self, inbox: Inbox, max_payload: int, **options: Any) -> None:
        super().__init__(**options)
        self._inbox, self._max_payload = inbox, max_payload
        self.received = 0  # messages, less those marked as sent before
        self._unparsed, self._unsent = b"", bytearray()
        self._layouts: dict[bytes, Struct] = {}  # by prefix: unpacks such a packet in one call
        self._to_skip = 0  # bytes still to come of an oversized packet
        self._for_paho: bytes | None = b""  # None once the stream has ended

    def receive(self) -> None:
        """Reads until the socket would block."""
        chunks, size, ended = [], 0, False
        while size < _MAX_RECEIVE_BYTES and not ended:
            try:
                chunks.append(super()._sock_recv(_READ_BYTES))
            except BlockingIOError:
                break
            except OSError:
                chunks.append(b"")
            size += len(chunks[-1])
            ended = not chunks[-1]
        if size:
            self._last_bytes_received = time.monotonic()
            self._inbox.size += size
            known = len(self._inbox)
            ended |= not self.feed(b"".join(chunks))
            self.received += len(self._inbox) - known
            if self._inbox.probe_topic:
                self._take_probes(known)
            self._inbox.note_arrival(time.time())
        if ended and self.socket():
            self._pass_to_paho(None)

    def set_socket_option(self, level: int, option: int, value: int = 1) -> None:
        sock: Any = getattr(self.socket(), "_socket", self.socket())  # a WebSocket wraps it
        if sock:
            sock.setsockopt(level, option, value)

    def acknowledge(self, packet_ids: list[bytes]) -> None:
        self._packet_queue(PUBACK, _ACK + _ACK.join(packet_ids), 0, 1)

    def publish_later(self, topic: str, payload: bytes, retain: bool) -> None:
        """At QoS 0. paho would make several objects and a system call for each."""
        name, properties = topic.encode(), b"\0" * (self.protocol == MQTTv5)
        self._unsent.append(PUBLISH | retain)
        self._pack_remaining_length(self._unsent, 2 + len(name) + len(properties) + len(payload))
        self._unsent += b"".join([len(name).to_bytes(2), name, properties, payload])
        if len(self._unsent) >= _WRITE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._unsent:
            packets, self._unsent = self._unsent, bytearray()
            self._packet_queue(PUBACK, packets, 0, 1)  # as a kind that paho does nothing more about

    def feed(self, received: bytes) -> bool:
        """Parses the next bytes of the stream into the inbox. False if they are malformed."""
        skipped = min(self._to_skip, len(received))
        self._to_skip -= skipped
        data = self._unparsed + received[skipped:]
        inbox, limit, v5 = self._inbox, self._max_payload, self.protocol == MQTTv5
        topics, payloads, packet_ids = inbox.topics, inbox.payloads, inbox.packet_ids
        size, at, layouts = len(data), 0, self._layouts
        try:
            while at < size:
                layout = layouts.get(data[at : at + _PREFIX])
                if layout and (end := at + layout.size) <= size:
                    topic, packet_id, has_properties, payload = layout.unpack_from(data, at)
                    if not has_properties:
                        topics.append(topic)
                        packet_ids.append(packet_id)
                        payloads.append(payload)
                        at = end
                        continue
                header, length, body = data[at], data[at + 1], at + 2
                if length > 127:
                    if (high := data[body]) < 128:
                        length, body = length - 128 + (high << 7), body + 1
                    else:
                        length, body = _varint(data, at + 1)
                end = body + length
                if end > size and size - body <= limit + _HEADER_BYTES:
                    break
                qos_bits = header & 0xF6
                if qos_bits != 0x32 and qos_bits != 0x30:
                    # We subscribe at QoS 1, so no broker may send a higher one.
                    if header >> 4 == 3 or end > size:
                        return False
                    self._pass_to_paho(data[at:end])
                    at = end
                    if not self.socket():
                        break
                    continue
                topic_end = body + 2 + (data[body] << 8 | data[body + 1])
                id_end = start = topic_end + (header & 2)
                if v5:
                    start = sum(_varint(data, start)) if data[start] else start + 1
                if start > end:
                    return False
                topics.append(data[body + 2 : topic_end])
                packet_ids.append(data[topic_end:id_end])
                if header & 8:
                    inbox.redelivered.add(topics[-1])
                    self.received -= 1
                if header & 1:
                    kept = inbox.keeps_retained and end <= size
                    payloads.append(Retained(data[start:end]) if kept else Withheld.RETAINED)
                elif end - start > limit or end > size:
                    payloads.append(Withheld.TOO_LARGE)
                else:
                    payloads.append(data[start:end])
                    # It has no properties, and its prefix says all about its layout.
                    cacheable = start == id_end + v5 and body + 2 <= at + _PREFIX <= end
                    if cacheable and not header & 8 and len(layouts) < _MAX_LAYOUTS:
                        form = f"{body + 2 - at}x{topic_end - body - 2}s{header & 2}s"
                        form += f"{'?' if v5 else '0s'}{end - start}s"
                        layouts[data[at : at + _PREFIX]] = Struct(form)
                at = end
        except IndexError:
            # Either a fixed header is split across reads, or a whole packet overruns itself.
            if size - at > 4:
                return False
        except ValueError:
            return False
        self._to_skip += max(at - size, 0)
        self._unparsed = data[at:]
        return True

    def _take_probes(self, start: int) -> None:
        inbox, ids = self._inbox, self._inbox.packet_ids
        while inbox.probe_topic in inbox.topics[start:]:
            start = inbox.topics.index(inbox.probe_topic, start)
            del inbox.topics[start]
            inbox.probes.append((inbox.payloads.pop(start), self.received - len(inbox) + start))
            if not (own := ids.pop(start)):
                continue
            # Acknowledgements must keep their order, so this one goes with the one before.
            if (last := next((n for n in reversed(range(start)) if ids[n]), None)) is None:
                self.acknowledge([own])
            else:
                ids[last] = _ACK.join([ids[last] or b"", own])

    def _pass_to_paho(self, packet: bytes | None) -> None:
        self._for_paho = packet
        self.loop_read()

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        """Mosquitto may answer "too large", which paho allows only in a DISCONNECT."""
        body, properties = self._in_packet["packet"], cast(Any, None)
        if (
            body[2:3] == bytes([TOO_LARGE])
            and (mid := int.from_bytes(body[:2])) in self._out_messages
        ):
            reason = ReasonCode(PacketTypes.DISCONNECT, identifier=TOO_LARGE)
            return self._do_on_publish(mid, reason, properties)
        return super()._handle_pubackcomp(cmd)

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._for_paho is None:
            return b""
        piece, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        if not piece:
            raise BlockingIOError
        return piece


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Reads an MQTT variable-length integer. Returns its value, and the offset after it."""
    value = 0
    for place in range(4):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise ValueError("a length of more than four bytes")
