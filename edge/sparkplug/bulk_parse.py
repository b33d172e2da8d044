"""Reads many payloads at once, with no object for each metric.

Protobuf merges a message that comes again where one was expected, and joins its lists. So if
`metrics` is declared as one message whose fields are lists, the same bytes give a list per field.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from google.protobuf.message import DecodeError

from edge.core.protobuf_schema import message_class
from edge.decode.json_parse import parse_each
from edge.sparkplug.payload import LAST_MS, OUTLINE, payload_class

# Of one payload's metrics: names or aliases; stamps, if they have any; values, if all are floats.
Columns = tuple[list[bytes | int], list[float], list[float]]

_UNREADABLE = DecodeError, TypeError
_LISTS = {
    name: (number, f"{kind}[]")
    for name, (number, kind) in OUTLINE["Metric"].items()
    if kind not in OUTLINE
}
_OUTLINE = {
    **OUTLINE,
    # Written as one and read as the other, each payload is parsed within its own length.
    "Contents": {"contents": (1, "bytes[]")},
    "Payloads": {"payloads": (1, "Payload[]")},
    "Merged": {"metrics": (2, "Lists")},
    "Lists": _LISTS,
}


def parse_group(contents: Sequence[Any]) -> tuple[list[Any], Sequence[Columns | None]]:
    """Each payload, or None if it is none; and its columns, if all the metrics here are alike."""
    columns = None
    try:
        framed = _class("Contents")(contents=contents).SerializeToString()
        group = _class("Payloads").FromString(framed)
        payloads = group.payloads[:]
        # A field that comes twice in a metric would shift its list. Parsing drops one of the two.
        if group.ByteSize() == len(framed):
            merged = _class("Merged").FromString(b"".join(contents)).metrics
            columns = _columns(merged, [len(payload.metrics) for payload in payloads])
    except _UNREADABLE:
        payloads, _ = parse_each(payload_class().FromString, contents, _UNREADABLE)
    return payloads, columns or [None] * len(payloads)


def _columns(merged: Any, counts: list[int]) -> list[Columns] | None:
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


@cache
def _class(name: str) -> Any:
    return message_class(_OUTLINE, name)
