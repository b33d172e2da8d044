"""Proposes sources for messages that the config does not read: a preset, or else a mapping.

A proposal is kept only if the real decoder makes readings with it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from edge.config.config import Config
from edge.config.presets import presets
from edge.config.section import several
from edge.config.sources import Source, with_preset
from edge.core import topics
from edge.core.clock import Clock, Duration
from edge.core.errors import UserError
from edge.core.patterns import Path, Pattern
from edge.core.redaction import names_secret
from edge.decode.json_path import Items
from edge.discovery import vocabulary as names
from edge.discovery.capture import CapturedMessage, DryRun
from edge.discovery.draft import Draft
from edge.discovery.infer_mapping import infer, outline
from edge.discovery.sample import Sample, parse

Messages = Sequence[CapturedMessage]
SourceKeys = dict[str, Any]

_MAX_SHAPES, _TRIED, _SAMPLED = 300, 40, 2000
_HELD_INTERVALS, _LEAST_HOLD_S = 10, 60.0


@dataclass
class Proposer:
    config: Config
    clock: Clock
    test: Callable[[Source, Messages], DryRun]

    def propose(self, messages: Messages) -> list[tuple[Source | None, Draft]]:
        """Each source with its draft. Plain payloads need no source, but may leave doubts."""
        alike: dict[tuple[Any, ...], list[CapturedMessage]] = defaultdict(list)
        for (first, depth, *_), group in _by_shape(messages).items():
            tried = _some(group, _TRIED)
            if table := self._preset(tried):
                alike[first, depth, True, *table.items()] += group
            elif (sample := Sample.of(tried)).numeric:
                alike[first, depth, False, outline(sample, self.clock, group[0].arrived)] += group
        found: list[tuple[Source, Draft, DryRun]] = []
        plain: list[tuple[Source | None, Draft]] = []
        for (_, _, is_preset, *pairs), group in alike.items():
            draft = self._infer(group)
            if is_preset:
                draft = _preset_draft(dict(pairs), group, draft)
            if self._is_plain(draft):
                plain.append((None, draft))
                continue
            for table in _placements(draft.keys, group[0].topic):
                if (source := self._source(table)) and (run := self._run(source, group)):
                    _add(found, source, draft, run)
                    break
        return [*self._joined(found), *plain]

    def _infer(self, group: Messages) -> Draft:
        heard = {message.topic for message in group}
        return infer(Sample.of(_some(group, _SAMPLED)), heard, self.clock, group[0].arrived)

    def _is_plain(self, draft: Draft) -> bool:
        """Text needs no source to ignore it."""
        only_text = set(draft.passed_over.values()) <= {"text"} and not draft.joins
        if not (only_text and draft.keys.keys() <= {"topic", "ignore"}):
            return False
        pattern = draft.keys["topic"]
        return any(
            topics.overlap(plain, topics.subscription(pattern))
            and "{machine}" in pattern
            and plain.split("/").index("{machine}") == pattern.split("/").index("{machine}")
            for plain in self.config.topics.reading_patterns
        )

    def _preset(self, tried: Messages) -> SourceKeys | None:
        """With a `topic` of None, the preset is away from its usual one."""
        topic = tried[0].topic
        usual = [
            n for n, p in presets().items() if Pattern.of_topic(p["topic"]).match(topic) is not None
        ]
        elsewhere = {"topic": f"{topic.split('/')[0]}/#"}
        for name, moved in (*((n, {}) for n in usual), *((n, elsewhere) for n in presets())):
            for table in self._variants({"preset": name} | moved, tried):
                source = self._source(table)
                run = source and self._run(source, tried)
                if source and run and not self._by_accident(source, run, bool(moved)):
                    return table | dict.fromkeys(moved)
        return None

    def _by_accident(self, source: Source, run: DryRun, moved: bool) -> bool:
        """Whether a preset that makes readings has misread the messages all the same."""
        if source.sparkplug:
            return False
        signals = {name for batch in run.batches for name in batch.signals}
        enveloped = any(name in names.VALUE and len(name) > 1 for name in signals)
        if any(name in names.FILLER for name in run.machines) or (enveloped and run.clashes):
            return True
        if not moved:
            return False
        if enveloped or run.clashes or run.fallbacks["no_stamp"] or run.refused:
            return True
        # Away from its topic, it must find all that the messages themselves show.
        own = self._infer(run.messages)
        if own.keys.get("time") is False or ("quality" in own.keys and not source.quality):
            return True
        rival = (mapped := self._source(own.keys)) and self._run(mapped, run.messages)
        if not rival:
            return False
        keyed = any(loop.capture == "machine" for path in source.item_paths for loop in path.loops)
        wordy = keyed and not any(map(names.looks_like_id, run.machines))
        return len(rival.machines) > len(run.machines) or (wordy and len(run.machines) == 1)

    def _variants(self, table: SourceKeys, tried: Messages) -> Iterator[SourceKeys]:
        """The preset, then the same with the machine from a sibling key, such as another tag."""
        yield table
        source = self._source(table)
        if not (source and isinstance(source.machine, str) and "." in source.machine):
            return
        parent, seen = source.machine.rpartition(".")[0], defaultdict[str, set[str]](set)
        documents = [document for message in tried for document in parse(message)[1]]
        items = Items(documents, np.arange(len(documents)), {})
        for path in source.item_paths:
            for found in filter(None, items.each(path).field([Path.parse(parent)], True).tolist()):
                for key in found.keys() - set(filter(names_secret, found)):
                    seen[key].add(str(found[key]))
        if seen:
            best = max(
                sorted(seen), key=lambda k: (k in names.MACHINE, len(seen[k]), k not in names.PLACE)
            )
            yield table | {"machine": f"{parent}.{best}"}

    def _joined(self, found: list[tuple[Source, Draft, DryRun]]) -> Iterator[tuple[Source, Draft]]:
        """Sets `max_age` where a machine's whole readings come in several parts."""
        sources_of = Counter(name for *_, run in found for name in run.machines)
        for source, draft, run in found:
            shared = any(sources_of[name] > 1 for name in run.machines)
            if not (source.single_valued or source.sparkplug) and (draft.joins or shared):
                hold = max(_HELD_INTERVALS * run.interval, _LEAST_HOLD_S * self.clock.wall, 1)
                source = replace(source, max_age=str(Duration(hold, self.clock.wall)))
                why = "a machine's signals come in several messages, which are joined"
                draft.doubt("max_age", f"{why}; set it above the longest gap between two of a kind")
            yield source, draft

    def _source(self, table: SourceKeys) -> Source | None:
        """None if these keys would not be a valid source in this config."""
        with suppress(msgspec.ValidationError):
            source = msgspec.convert(with_preset(table), Source)
            return None if self.config.topics.own_within(source.pattern.subscription) else source
        return None

    def _run(self, source: Source, group: Messages) -> DryRun | None:
        """None if it reads nothing. Sparkplug cannot until a birth, and may not have had one."""
        with suppress(UserError):
            run = self.test(source, _some(group, _SAMPLED))
            hexadecimal = any(rule.hex for rule in source.signals.values())
            return run if run.batches or source.sparkplug or hexadecimal else None
        return None


def _by_shape(messages: Messages) -> dict[tuple[Any, ...], list[CapturedMessage]]:
    """One source reads all of a topic's messages, so each topic goes by its usual payload."""
    by_topic = defaultdict(list)
    for message in messages:
        by_topic[message.topic].append(message)
    shapes: dict[tuple[Any, ...], list[CapturedMessage]] = {}
    for topic, group in by_topic.items():
        forms = [(kind, frozenset(found[0])) for kind, found in map(parse, group[:5]) if found]
        levels = topic.split("/")
        shape = levels[0], len(levels), max(forms, key=forms.count, default=None)
        if shape in shapes or len(shapes) < _MAX_SHAPES:
            shapes.setdefault(shape, []).extend(group)
    return shapes


def _some(group: Messages, count: int) -> Messages:
    """The first few of each topic: only neighbours show devices taking turns."""
    by_topic = defaultdict(list)
    for message in group:
        by_topic[message.topic].append(message)
    share = max(count // len(by_topic), 3)
    spread = islice(by_topic.values(), 0, None, 1 + len(by_topic) // count)
    return [message for own in spread for message in own[:share]]


def _preset_draft(table: SourceKeys, group: Messages, own: Draft) -> Draft:
    """`own` is the mapping that the messages themselves suggest."""
    draft, preset = Draft(table), presets()[table["preset"]]
    quality, same_items = own.keys.get("quality"), own.keys.get("each") == preset.get("each")
    if quality and same_items and quality not in several(preset.get("quality", ())):
        table |= {key: own.keys[key] for key in ("quality", "good") if key in own.keys}
        draft.doubt("quality", f"{quality} is taken as the quality, which is not the preset's")
    if "topic" in table:
        columns = zip(*{tuple(message.topic.split("/")) for message in group}, strict=True)
        levels = (c[0] if len(set(c)) == 1 and not {"{", "}"} & set(c[0]) else "+" for c in columns)
        table["topic"] = "/".join(levels)
        draft.doubt("preset", "the payloads fit it, but this is not its usual topic")
    if "machine" in table and table["machine"] not in names.MACHINE:
        draft.doubt("machine", f"{table['machine']} is taken to name the machine")
    return draft


def _placements(table: SourceKeys, topic: str) -> Iterator[SourceKeys]:
    """The table; then with a fixed first level, as a capture there may take in our own topics."""
    yield table
    first, (capture, slash, rest) = topic.split("/")[0], table.get("topic", "").partition("/")
    fixed = table | {"topic": first + slash + rest}
    if capture == "{machine}":
        yield fixed | {"machine_name": first}
    elif capture in table.get("machine", ""):
        yield fixed | {"machine": table.get("machine", "").replace(capture, first)}


def _add(
    found: list[tuple[Source, Draft, DryRun]], source: Source, draft: Draft, run: DryRun
) -> None:
    """Puts it before any source that would take its messages, unless their topics are the same."""
    for place, (other, other_draft, _) in enumerate(found):
        if other.topic == source.topic:
            if other != source:
                topic = run.messages[0].topic
                other_draft.doubt("topic", f"{topic} has another layout, and needs its own source")
            return
        if other.pattern.match(run.messages[0].topic) is not None:
            found.insert(place, (source, draft, run))
            return
    found.append((source, draft, run))
