"""Parses Sparkplug B payloads, as far as numbers go. The field numbers are the specification's."""

import zlib
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from edge.core.protobuf_schema import Outline, message_class
from edge.core.values import parse_number
from edge.decode.json_parse import parse_each
from edge.decode.rejects import Cause, RejectError

Metric = Any
Reader = Callable[[Metric], float]

_SCHEMA: Outline = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "Metric[]"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "Properties"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "bytes"),
        "template": (18, "Template"),
    },
    "Properties": {"keys": (1, "bytes[]"), "values": (2, "Property[]")},
    "Property": {"is_null": (2, "bool"), "int_value": (3, "uint32"), "string_value": (8, "bytes")},
    "Template": {"metrics": (2, "Metric[]"), "is_definition": (5, "bool")},
}
QUALITY, _UNIT = b"Quality", b"engUnit"
COMPRESSED = b"SPBV1.0_COMPRESSED"  # as a payload's uuid: the real payload is in its body
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
LAST_MS = 10**14  # the year 5138
_VALUES = ("double_value", "float_value", "long_value", "int_value", "boolean_value")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_FIELDS = {5: "int_value", 6: "int_value", 7: "int_value", 8: "long_value", 9: "float_value"}
_FIELDS |= {10: "double_value", 11: "boolean_value"}
_BOOLEAN, _STRING, TEMPLATE = 11, 12, 19
# Of one payload's metrics: names or aliases; stamps, if they have any; values, if all are floats.
MetricColumns = tuple[list[bytes | int], list[float], list[float]]

_UNREADABLE = DecodeError, TypeError
_BULK_SCHEMA = {
    **_SCHEMA,
    # Written as one and read as the other, each payload is parsed within its own length.
    "Contents": {"contents": (1, "bytes[]")},
    "Payloads": {"payloads": (1, "Payload[]")},
    "Merged": {"metrics": (2, "Lists")},
    "Lists": {
        name: (number, f"{kind}[]")
        for name, (number, kind) in _SCHEMA["Metric"].items()
        if kind not in _SCHEMA
    },
}


@cache
def payload_class(name: str = "Payload") -> Any:
    return message_class(_BULK_SCHEMA, name)


def rebirth_request(now: float) -> bytes:
    stamp = int(now * 1000)
    ask = {"name": b"Node Control/Rebirth", "datatype": _BOOLEAN, "boolean_value": True}
    payload = payload_class()(timestamp=stamp, metrics=[ask | {"timestamp": stamp}])
    return bytes(payload.SerializeToString())


def reader(datatype: int) -> Reader | None:
    """A fast getter for a metric's number, or None if the type holds none. Where it gives 0, the
    value may be in another field or absent, so ask `any_number`."""
    if datatype in _FIELDS:
        return attrgetter(_FIELDS[datatype])
    if bits := _SIGNED_BITS.get(datatype):
        # Two's complement, which senders extend to 8, 16, 32 or 64 bits as they see fit.
        half = 1 << bits - 1
        return lambda metric: ((metric.int_value or metric.long_value) + half) % (2 * half) - half
    return any_number if datatype in (0, _STRING) else None


def any_number(metric: Metric) -> float:
    for name in _VALUES:
        if metric.HasField(name):
            return float(getattr(metric, name))
    return parse_number(metric.string_value.decode(errors="replace"))


def sign_is_unknown(metric: Metric) -> bool:
    """An integer with no type may be a negative one."""
    return not metric.datatype and bool(metric.int_value or metric.long_value)


def quality(metric: Metric) -> int | None:
    properties = metric.properties
    for key, value in zip(properties.keys, properties.values, strict=False):
        if key == QUALITY and not value.is_null:
            return int(value.int_value)
    return None


def unit(metric: Metric) -> str | None:
    given = dict(zip(metric.properties.keys, metric.properties.values, strict=False))
    return given[_UNIT].string_value.decode(errors="replace") if _UNIT in given else None


def members(metric: Metric) -> Sequence[Metric]:
    """Those of a template's instance. Each inherits its stamp and is_historical."""
    found = [] if metric.template.is_definition else metric.template.metrics[:]
    for member in found:
        member.timestamp = member.timestamp or metric.timestamp
        member.is_historical |= metric.is_historical
    return found


def inflate(outer: Any, max_bytes: int) -> Any:
    """The payload within a compressed one. Either of the two may have the stamp and seq."""
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        content = inflater.decompress(outer.body, max_bytes + 1)
        if len(content) > max_bytes:
            detail = f"once inflated, it is over limits.payload_bytes ({max_bytes})"
            raise RejectError(Cause.TOO_LARGE, detail)
        inner = payload_class().FromString(content)
    except zlib.error, DecodeError:
        inner = None
    if inner is None or not inflater.eof or inner.uuid == COMPRESSED:
        detail = "it is marked as compressed, but its body is not a payload in DEFLATE or GZIP"
        raise RejectError(Cause.NOT_SPARKPLUG, detail)
    for name in ("timestamp", "seq"):
        if outer.HasField(name) and not inner.HasField(name):
            setattr(inner, name, getattr(outer, name))
    return inner


def parse_group(contents: Sequence[Any]) -> tuple[list[Any], Sequence[MetricColumns | None]]:
    """Each payload, or None if unreadable; and its columns, if all the group's metrics are alike.

    Protobuf merges a message that comes again where one was expected, and joins its lists. So with
    `metrics` declared as one message whose fields are lists, the same bytes give a list per field,
    and no object is made for each metric.
    """
    columns = None
    try:
        framed = payload_class("Contents")(contents=contents).SerializeToString()
        group = payload_class("Payloads").FromString(framed)
        payloads = group.payloads[:]
        # A field that comes twice in a metric would shift its list. Parsing drops one of the two.
        if group.ByteSize() == len(framed):
            merged = payload_class("Merged").FromString(b"".join(contents)).metrics
            columns = _columns(merged, [len(payload.metrics) for payload in payloads])
    except _UNREADABLE:
        payloads, _ = parse_each(payload_class().FromString, contents, _UNREADABLE)
    return payloads, columns or [None] * len(payloads)


def _columns(merged: Any, counts: list[int]) -> list[MetricColumns] | None:
    keys, stamps = merged.name or merged.alias, merged.timestamp[:]
    if len(keys) != sum(counts) or any(merged.is_historical[:]):
        return None
    if stamps and not (len(stamps) == len(keys) and all(stamps) and max(stamps) <= LAST_MS):
        return None
    values = merged.double_value or merged.float_value
    kinds = sum(field.name.endswith("_value") for field, _ in merged.ListFields())
    if kinds != 1 or len(values) != len(keys) or any(merged.is_null[:]):
        values = []
    keys, values, spans = keys[:], values[:], pairwise(accumulate(counts, initial=0))
    return [(keys[start:end], stamps[start:end], values[start:end]) for start, end in spans]
