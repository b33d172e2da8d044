"""Reads the metrics of many payloads at once, with no object for each.

Protobuf merges a message that comes again where one was expected, and joins its lists. So if
`metrics` is declared as one message whose fields are lists, the same bytes give a list per field.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from google.protobuf.message import DecodeError

from edge.outline import message_class
from edge.sparkplug.wire import LAST_MS, OUTLINE

# Of one payload's metrics: names or aliases; stamps, if they have any; values, if all are floats.
Columns = tuple[list[bytes | int], list[float], list[float]]


def columns_of(contents: Sequence[Any], payloads: Sequence[Any]) -> Sequence[Columns | None]:
    """Per payload, given as bytes and as parsed. All None unless all their metrics are alike."""
    unlike = [None] * len(payloads)
    # A field that comes twice in a metric would shift its list. Parsing drops one of the two.
    if not all(payloads) or [p.ByteSize() for p in payloads] != list(map(len, contents)):
        return unlike
    try:
        merged = _merged_class().FromString(b"".join(contents)).metrics
    except DecodeError:
        return unlike
    found = {field.name: cells for field, cells in merged.ListFields()}
    edges = [0, *accumulate([len(payload.metrics) for payload in payloads])]
    keys, stamps = merged.name or merged.alias, merged.timestamp[:]
    if len(keys) != edges[-1] or any(merged.is_historical[:]):
        return unlike
    if stamps and not (len(stamps) == len(keys) and min(stamps) and max(stamps) <= LAST_MS):
        return unlike
    values = merged.double_value or merged.float_value
    kinds = sum(name.endswith("_value") for name in found)
    if kinds != 1 or len(values) != len(keys) or any(merged.is_null[:]):
        values = []
    spans = [slice(start, end) for start, end in pairwise(edges)]
    lists = (map(cells.__getitem__, spans) for cells in (keys[:], stamps, values[:]))
    return list(zip(*lists, strict=True))


@cache
def _merged_class() -> Any:
    lists = {
        name: (number, f"{kind}[]")
        for name, (number, kind) in OUTLINE["Metric"].items()
        if kind not in OUTLINE
    }
    return message_class({"Payload": {"metrics": (2, "Lists")}, "Lists": lists}, "Payload")
