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
from edge.decode.rejects import Refused
from edge.discovery.capture import Message
from edge.discovery.dry_run import Trial

Table = dict[str, Any]
Tester = Callable[[Source, Sequence[Message]], Trial]

_MAX_SHAPES, _TRIED = 300, 20
_KEYS = {
    "time": "time timestamp ts t timestampms datetime sourcetimestamp receivedat",
    "machine": "machine machineid asset assetid device deviceid devicename equipment",
    "signal": "signal tag tagname metric name",
    "value": "value val v",
    "quality": "quality q",
}
_FILLER = re.compile(r"|state|status|values?|data|telemetry|sensors?|up|json|events?", re.I)


def propose(messages: Sequence[Message], config: Config, test: Tester) -> list[Source]:
    shapes: dict[tuple[Any, ...], list[Message]] = {}
    for message in messages:
        levels, document = message.topic.split("/"), _document(message)
        form = frozenset(document) if isinstance(document, dict) else type(document) is float
        shape = levels[0], len(levels), form
        if shape in shapes or len(shapes) < _MAX_SHAPES:
            shapes.setdefault(shape, []).append(message)
    alike: dict[tuple[Any, ...], list[Message]] = {}
    for (first, depth, _), group in shapes.items():
        if (keys := _recognise(group, config, test)) is not None:
            alike.setdefault((first, depth, *keys.items()), []).extend(group)
    found: dict[str, Source] = {}
    for (_, _, *pairs), group in alike.items():
        for table in _placed(dict(pairs), {message.topic for message in group}):
            source = _source(table, config)
            if source and (source.sparkplug or _works(source, group, test)):
                found.setdefault(source.topic, source)
                break
    return list(found.values())


def _recognise(group: list[Message], config: Config, test: Tester) -> Table | None:
    """The keys that would read these payloads. With a `topic` of None, it is still to be found."""
    some, topic = group[:: math.ceil(len(group) / _TRIED)], group[0].topic
    for name, preset in presets().items():
        if Pattern.of_topic(preset["topic"]).match(topic) is not None:
            for table in _variants({"preset": name}, some, config):
                source = _source(table, config)
                if source and (source.sparkplug or _works(source, some, test)):
                    return table
    for name in presets():
        moved = {"preset": name, "topic": f"{topic.split('/')[0]}/#"}
        for table in _variants(moved, some, config):
            # Away from its usual topic, only finding its stamps too shows that a preset fits.
            if (source := _source(table, config)) and _works(source, some, test, stamped=True):
                return table | {"topic": None}
    keys = _roles(_document(group[0]))
    plain = any(topics.overlap(pattern, topic) for pattern in config.topics.reading_patterns)
    return None if keys is None or (plain and not keys) else keys | {"topic": None}


def _variants(table: Table, some: Sequence[Message], config: Config) -> Iterator[Table]:
    """The preset, and then with the machine beside its usual key, as in another tag."""
    yield table
    source = _source(table, config)
    if not (source and isinstance(source.machine, str) and "." in source.machine):
        return
    parent, seen = source.machine.rpartition(".")[0], dict[str, set[str]]()
    items = Items(list(map(_document, some)), np.arange(len(some)), {})
    for route in source.routes:
        for found in filter(None, items.each(route).field([Path.parse(parent)], True).tolist()):
            for key, value in found.items():
                seen.setdefault(key, set()).add(str(value))
    if seen:
        key = max(seen, key=lambda key: (_means(key, "machine"), len(seen[key]), key != "host"))
        yield table | {"machine": f"{parent}.{key}"}


def _roles(document: Any) -> Table | None:
    if not isinstance(document, dict):
        return {"value": "."} if type(document) is float else None
    flat = flatten(document)
    found = {role: next((key for key in flat if _means(key, role)), None) for role in _KEYS}
    numeric = {key for key, value in flat.items() if math.isfinite(parse_number(value))}
    if numeric - set(found.values()) or not found["value"]:
        found |= {"signal": None, "value": None}
    keys = {role: key for role, key in found.items() if key and (role, key) != ("time", "time")}
    return keys or ({"values": "."} if flat.keys() != document.keys() else {})


def _placed(table: Table, heard: set[str]) -> Iterator[Table]:
    """With a pattern for these topics, and then with one that keeps to their first level."""
    if "topic" not in table:
        yield table
        return
    paths = [topic.split("/") for topic in sorted(heard)]
    columns = [set(column) for column in zip(*paths, strict=True)]
    levels = [min(c) if len(c) == 1 and not re.search("[{}]", min(c)) else "+" for c in columns]
    telling = [at for at, level in enumerate(levels) if not _FILLER.fullmatch(level)]
    if "value" in table and "signal" not in table and telling:
        levels[telling.pop()] = "{signal}"
    if "preset" not in table and "machine" not in table and telling:
        *outer, at = [at for at in telling if levels[at] == "+"] or telling[-1:]
        named = {"topic": "/".join([*levels[:at], "{machine}", *levels[at + 1 :]])}
        if len({tuple(path[n] for n in (*outer, at)) for path in paths}) > len(columns[at]):
            # Machines of one name in several places must not be merged.
            for n in (*outer, at):
                levels[n] = f"{{level{n + 1}}}"
            named = {
                "topic": "/".join(levels),
                "machine": "-".join(levels[n] for n in (*outer, at)),
            }
        yield table | named
        table = table | {"machine_name": paths[0][at]} if at == 0 else table
    yield table | {"topic": "/".join(levels)}


def _means(key: str, role: str) -> bool:
    return re.sub("[_-]", "", key.rpartition(".")[2]).lower() in _KEYS[role].split()


def _document(message: Message) -> Any:
    with suppress(Refused):
        document = parse_document(message.payload)[0]
        return parse_number(document) if isinstance(document, int) else document
    return None


def _source(table: Table, config: Config) -> Source | None:
    """None if the config could not hold it."""
    with suppress(msgspec.ValidationError):
        source = msgspec.convert(with_preset(table), Source)
        return None if config.topics.own_within(source.pattern.subscription) else source
    return None


def _works(source: Source, some: Sequence[Message], test: Tester, stamped: bool = False) -> bool:
    with suppress(UserError):
        trial = test(source, some[: 50 * _TRIED])
        return bool(trial.readings) and not (stamped and trial.fallbacks["no_stamp"])
    return False
