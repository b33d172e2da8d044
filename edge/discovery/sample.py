"""Lays messages out as a table, with a row for each item and a column for each field.

A column goes by its path, or by a capture: `{level2}` of the topic, or `{key1}` of an object.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import astuple

from edge.core.redaction import names_secret
from edge.core.values import parse_number
from edge.decode.field_reader import read_text
from edge.decode.hexadecimal import shows_hex
from edge.decode.json_parse import parse_document, short_array
from edge.decode.line_protocol import parse_lines
from edge.decode.rejects import RejectError
from edge.decode.senml import KEYS, resolve_pack
from edge.discovery import vocabulary as names
from edge.discovery.capture import CapturedMessage

BARE = "."  # the path of a payload that is one value
_MAX_ROWS, _MAX_COLUMNS, _MAX_LOOPS, _LOOKED_AT = 20_000, 300, 3, 50
_SENML_VALUES = {"v", "vb", "vs", "vd", "s"}
_SENML_KEYS = _SENML_VALUES | {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "t", "ut"}
_NO_SIGNAL = (
    *(names.STAMP, names.TIME_LIKE, names.UPTIME, names.BOOKKEEPING, names.MACHINE),
    *(names.IDENTIFIER, names.QUALITY, names.MAYBE_QUALITY, names.ERROR),
)
Fields = dict[str, Any]


def parse(message: CapturedMessage) -> tuple[str, list[Fields]]:
    """The payload's format and its documents; none if it holds no reading."""
    with suppress(RejectError):
        documents = parse_document(message.payload)
        if all(type(document) is dict for document in documents):
            keys = set().union(*documents)
            # Without a base, short keys could be anybody's, and mean the same as plain JSON.
            based = {"bn", "bt"} & keys or ({"n"} <= keys and b"[" in message.payload[:4])
            if based and keys & _SENML_VALUES and keys <= _SENML_KEYS:
                with suppress(RejectError):
                    pack = resolve_pack(message.payload, message.arrived)
                    return "senml", [dict(zip(KEYS, astuple(r), strict=True)) for r in pack]
            return "json", documents
    with suppress(RejectError):
        return "influx", parse_lines(message.payload)
    text = message.payload[:1024].decode(errors="replace").strip().strip('"')
    return "json", [{BARE: text}] if is_number(text) else []


def is_number(value: Any) -> bool:
    """Or numbers, in any of the spellings that a source can read."""
    if members := short_array(value):
        return any(map(is_number, members))
    if type(value) is str:
        return shows_hex(value) or math.isfinite(read_text(value.strip())[0])
    return math.isfinite(parse_number(value))


def is_capture(column: str) -> bool:
    return column.startswith("{")


def signal_name(path: str) -> str:
    return path.replace('"', "")


class SampledItem(NamedTuple):
    node: Any
    around: Fields  # the captures, and the fields of what encloses it
    message: int


@dataclass
class Sample:
    format: str
    each: list[str] = field(default_factory=list)  # steps
    rows: list[Fields] = field(default_factory=list)
    message: list[int] = field(default_factory=list)  # the number of each row's
    # Where `each` goes through an object, its members that are no objects are items too.
    siblings: dict[str, str] = field(default_factory=dict)  # their keys, by column

    @classmethod
    def of(cls, messages: Sequence[CapturedMessage]) -> Sample:
        parsed = [parse(message) for message in messages]
        formats = Counter(kind for kind, documents in parsed if documents)
        sample = cls(max(formats, key=formats.__getitem__, default="json"))
        items = [
            SampledItem(document, _levels(messages[number].topic), number)
            for number, (kind, documents) in enumerate(parsed)
            if kind == sample.format
            for document in documents
        ][:_MAX_ROWS]
        for _ in range(_MAX_LOOPS if sample.format == "json" else 0):
            if not (loop := _find_loop([item.node for item in items[:_LOOKED_AT]])):
                break
            items = sample._through(items, *loop)[:_MAX_ROWS]
        sample.rows = [item.around | _leaves(item.node) for item in items]
        sample.message = [item.message for item in items]
        return sample

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """None where a row lacks the field."""
        keys = Counter(key for row in self.rows for key in row).most_common(_MAX_COLUMNS)
        return {key: [row.get(key) for row in self.rows] for key, _ in keys}

    @cached_property
    def present(self) -> dict[str, list[Any]]:
        """The values of each field of the payload that has any."""
        fields = ((key, column) for key, column in self.columns.items() if not is_capture(key))
        found = {key: [value for value in column if value is not None] for key, column in fields}
        return {key: values for key, values in found.items() if values}

    @cached_property
    def numeric(self) -> list[str]:
        return [key for key, values in self.present.items() if any(map(is_number, values[:200]))]

    @property
    def levels(self) -> list[str]:
        return [key for key in self.columns if key.startswith("{level")]

    def _through(
        self, items: list[SampledItem], path: tuple[str, ...], keyed: bool
    ) -> list[SampledItem]:
        capture = f"{{key{len(self.each) + len(path) + 1}}}"
        self.each += [*map(_quoted, path), capture if keyed else "*"]
        inner, prefix = [], "".join(f"{_quoted(key)}." for key in path)
        for node, around, message in items:
            members = _at(node, path)
            if type(members) is not (dict if keyed else list):
                continue
            pairs = [*members.items()] if type(members) is dict else [("", m) for m in members]
            within = tuple(f"{prefix}{_quoted(key)}." for key, _ in pairs) if keyed else ()
            own = {
                key: value
                for key, value in _leaves(node).items()
                if not key.startswith(within) and f"{key}." != prefix
            }
            outer = {key if is_capture(key) else f"^{key}": v for key, v in (around | own).items()}
            for key, member in pairs:
                if type(member) in (dict, list):
                    captured = {capture: key} if keyed else {}
                    inner.append(SampledItem(member, outer | captured, message))
                elif keyed:
                    self.siblings[f"^{prefix}{_quoted(key)}"] = key
        return inner


def _levels(topic: str) -> Fields:
    return {f"{{level{n}}}": level for n, level in enumerate(topic.split("/"), 1)}


def _find_loop(nodes: list[Any]) -> tuple[tuple[str, ...], bool] | None:
    """The path to the array or object whose members are the items, and whether it has keys."""
    found: dict[tuple[str, ...], list[Any]] = {}
    for node in nodes:
        for path, container in _containers(node):
            found.setdefault(path, []).append(container)
    outside = {key for node in nodes for key in _signals(_leaves(node))}
    for path, containers in sorted(found.items(), key=lambda pair: len(pair[0])):
        arrays = [container for container in containers if type(container) is list]
        if members := [
            _leaves(m) for array in arrays for m in array[:_LOOKED_AT] if type(m) is dict
        ]:
            inside = {key for member in members for key in _signals(member)}
            named = any(_is_envelope(member) and len(member) > 1 for member in members)
            deeper = any(type(v) is list for member in members for v in member.values())
            if named or len(inside) > len(outside) or (deeper and not outside):
                return path, False
        elif not arrays and _holds_items(path, containers):
            return path, True
    return None


def _holds_items(path: tuple[str, ...], objects: list[Fields]) -> bool:
    """Whether the keys of these objects are the names of signals, or of machines."""
    pairs = [pair for one in objects for pair in one.items() if type(pair[1]) in (dict, list)]
    keys = {key for key, _ in pairs}
    if not keys or any(key in names.FILLER or key in names.FLEET for key in keys):
        return False
    if all(type(member) is dict and _is_envelope(member) for _, member in pairs):
        return True
    if any(_signals({k: v for k, v in one.items() if k not in keys}) for one in objects):
        return False
    numbered = all(
        re.fullmatch(r"[A-Za-z]{3,}[-_ ]?\d+", k) and names.looks_like_id(k) for k in keys
    )
    return (numbered and len(keys) > 1) or bool(path and path[-1] in names.FLEET)


def _is_envelope(fields: Fields) -> bool:
    """It has a value, and no other number that could be a signal."""
    signals = [
        k for k in _signals(fields) if k not in names.METADATA and type(fields[k]) is not bool
    ]
    described = (names.QUALITY, names.MAYBE_QUALITY, names.ERROR, names.UNIT)
    lone = len(signals) == 1 and not names.QUANTITY.search(signals[0])
    if lone and any(key in usual for key in fields for usual in described):
        return True
    single = [k for k, v in fields.items() if k in names.VALUE and type(v) is not dict]
    return bool(single) and set(signals) <= set(single)


def _signals(fields: Fields) -> list[str]:
    return [key for key, value in fields.items() if may_be_signal(key) and is_number(value)]


def may_be_signal(path: str) -> bool:
    return not (any(path in usual for usual in _NO_SIGNAL) or names_secret(path))


def _containers(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if type(node) in (dict, list):
        yield path, node
    for key, member in list(node.items())[:_LOOKED_AT] if type(node) is dict else ():
        if '"' not in key and not names_secret(key):
            yield from _containers(member, (*path, key))


def _at(node: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        node = node.get(key) if type(node) is dict else None
    return node


def _leaves(node: Any, prefix: str = "") -> Fields:
    """Each value by its path. An array is one value."""
    leaves: Fields = {}
    for key, value in node.items() if type(node) is dict else ():
        if type(value) is dict:
            leaves |= _leaves(value, f"{prefix}{_quoted(key)}.")
        elif '"' not in key:  # no path can name such a key
            leaves[key if key == BARE and not prefix else prefix + _quoted(key)] = value
    return leaves


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[^.{}\[\]*^$]+", key) else f'"{key}"'
