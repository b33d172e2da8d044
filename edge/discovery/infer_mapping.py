"""Proposes sources for messages that the config does not read: a preset, or else a mapping.

A proposal is kept only if the real decoder makes readings with it.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from edge.config.config import Config
from edge.config.presets import presets
from edge.config.sources import Source, with_preset
from edge.core import topics
from edge.core.errors import UserError
from edge.core.patterns import Path, Pattern
from edge.core.values import parse_number
from edge.decode.json_parse import flatten, parse_document
from edge.decode.json_path import Items
from edge.decode.rejects import RejectError
from edge.discovery.capture import CapturedMessage, DryRun

SourceKeys = dict[str, Any]
Tester = Callable[[Source, Sequence[CapturedMessage]], DryRun]

_MAX_SHAPES, _TRIED = 300, 20
_KEYS = {
    "time": "time timestamp ts t timestampms datetime sourcetimestamp receivedat",
    "machine": "machine machineid asset assetid device deviceid devicename equipment",
    "signal": "signal tag tagname metric name",
    "value": "value val v",
    "quality": "quality q",
}
_FILLER = re.compile(r"|state|status|values?|data|telemetry|sensors?|up|json|events?", re.I)


def propose(messages: Sequence[CapturedMessage], config: Config, test: Tester) -> list[Source]:
    shapes: dict[tuple[Any, ...], list[CapturedMessage]] = {}
    for message in messages:
        levels, document = message.topic.split("/"), _document(message)
        form = frozenset(document) if isinstance(document, dict) else type(document) is float
        shape = levels[0], len(levels), form
        if shape in shapes or len(shapes) < _MAX_SHAPES:
            shapes.setdefault(shape, []).append(message)
    alike: dict[tuple[Any, ...], list[CapturedMessage]] = {}
    for (first, depth, _), group in shapes.items():
        if (keys := _recognise(group, config, test)) is not None:
            alike.setdefault((first, depth, *keys.items()), []).extend(group)
    found: dict[str, Source] = {}
    for (_, _, *pairs), group in alike.items():
        for table in _with_topics(dict(pairs), {message.topic for message in group}):
            source = _source(table, config)
            if source and (source.sparkplug or _works(source, group, test)):
                found.setdefault(source.topic, source)
                break
    return list(found.values())


def _recognise(group: list[CapturedMessage], config: Config, test: Tester) -> SourceKeys | None:
    """The keys that would read these payloads. With a `topic` of None, it is still to be found."""
    examples, topic = group[:: math.ceil(len(group) / _TRIED)], group[0].topic
    for name, preset in presets().items():
        if Pattern.of_topic(preset["topic"]).match(topic) is not None:
            for table in _variants({"preset": name}, examples, config):
                source = _source(table, config)
                if source and (source.sparkplug or _works(source, examples, test)):
                    return table
    for name in presets():
        moved = {"preset": name, "topic": f"{topic.split('/')[0]}/#"}
        for table in _variants(moved, examples, config):
            # Away from its usual topic, only finding its stamps too shows that a preset fits.
            if (source := _source(table, config)) and _works(source, examples, test, stamped=True):
                return table | {"topic": None}
    keys = _guess_mapping(_document(group[0]))
    plain = any(topics.overlap(pattern, topic) for pattern in config.topics.reading_patterns)
    return None if keys is None or (plain and not keys) else keys | {"topic": None}


def _variants(
    table: SourceKeys, examples: Sequence[CapturedMessage], config: Config
) -> Iterator[SourceKeys]:
    """The preset, then the same with the machine taken from a sibling key, such as another tag."""
    yield table
    source = _source(table, config)
    if not (source and isinstance(source.machine, str) and "." in source.machine):
        return
    parent, seen = source.machine.rpartition(".")[0], dict[str, set[str]]()
    items = Items(list(map(_document, examples)), np.arange(len(examples)), {})
    for path in source.item_paths:
        for found in filter(None, items.each(path).field([Path.parse(parent)], True).tolist()):
            for key, value in found.items():
                seen.setdefault(key, set()).add(str(value))
    if seen:
        best = max(seen, key=lambda k: (_names_role(k, "machine"), len(seen[k]), k != "host"))
        yield table | {"machine": f"{parent}.{best}"}


def _guess_mapping(document: Any) -> SourceKeys | None:
    """Guesses a mapping from the names of a payload's keys."""
    if not isinstance(document, dict):
        return {"value": "."} if type(document) is float else None
    flat = flatten(document)
    found = {role: next((key for key in flat if _names_role(key, role)), None) for role in _KEYS}
    numeric = {key for key, value in flat.items() if math.isfinite(parse_number(value))}
    if numeric - set(found.values()) or not found["value"]:
        found |= {"signal": None, "value": None}
    keys = {role: key for role, key in found.items() if key and (role, key) != ("time", "time")}
    return keys or ({"values": "."} if flat.keys() != document.keys() else {})


def _with_topics(table: SourceKeys, heard: set[str]) -> Iterator[SourceKeys]:
    """The table with each topic pattern to try: first with a level as {machine}, then without."""
    if "topic" not in table:
        yield table
        return
    paths = [topic.split("/") for topic in sorted(heard)]
    columns = [set(column) for column in zip(*paths, strict=True)]
    levels = [min(c) if len(c) == 1 and not re.search("[{}]", min(c)) else "+" for c in columns]
    informative = [at for at, level in enumerate(levels) if not _FILLER.fullmatch(level)]
    if "value" in table and "signal" not in table and informative:
        levels[informative.pop()] = "{signal}"
    if "preset" not in table and "machine" not in table and informative:
        varying = [at for at in informative if levels[at] == "+"] or informative[-1:]
        at = varying[-1]
        named = {"topic": "/".join([*levels[:at], "{machine}", *levels[at + 1 :]])}
        if len({tuple(path[n] for n in varying) for path in paths}) > len(columns[at]):
            # Machines of one name in several places must not be merged.
            for n in varying:
                levels[n] = f"{{level{n + 1}}}"
            named = {"topic": "/".join(levels), "machine": "-".join(levels[n] for n in varying)}
        yield table | named
        table = table | {"machine_name": paths[0][at]} if at == 0 else table
    yield table | {"topic": "/".join(levels)}


def _names_role(key: str, role: str) -> bool:
    return re.sub("[_-]", "", key.rpartition(".")[2]).lower() in _KEYS[role].split()


def _document(message: CapturedMessage) -> Any:
    with suppress(RejectError):
        document = parse_document(message.payload)[0]
        return parse_number(document) if isinstance(document, int) else document
    return None


def _source(table: SourceKeys, config: Config) -> Source | None:
    """None if these keys would not be a valid source in this config."""
    with suppress(msgspec.ValidationError):
        source = msgspec.convert(with_preset(table), Source)
        return None if config.topics.own_within(source.pattern.subscription) else source
    return None


def _works(
    source: Source, examples: Sequence[CapturedMessage], test: Tester, stamped: bool = False
) -> bool:
    with suppress(UserError):
        run = test(source, examples[: 50 * _TRIED])
        return any(map(len, run.batches)) and not (stamped and run.fallbacks["no_stamp"])
    return False
