"""Drafts a mapping from a sample of messages that share a layout."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from edge.core.clock import Clock
from edge.core.redaction import names_secret, redacted
from edge.decode.hexadecimal import field_shows_hex, is_hex, is_padded
from edge.decode.json_parse import short_array
from edge.discovery import vocabulary as names
from edge.discovery.draft import Draft
from edge.discovery.identity import LabelColumns
from edge.discovery.roles import find_quality, find_time, find_unit, find_value
from edge.discovery.sample import BARE, Sample, is_capture, may_be_signal, signal_name

_MAX_HEX_DIGITS = 13  # any more do not fit a float
_MAX_IGNORED = 100
_CAPTURE = re.compile(r"\{(?:level|key|part)\d+\}")
# What a format reads unless it is told otherwise.
_IMPLIED = {
    "json": {"time": "time"},
    "influx": {"time": "timestamp", "value": "fields.value"},
    "senml": {
        "time": "time",
        "machine": "device",
        "signal": "signal",
        "value": "value",
        "unit": "unit",
    },
}


def outline(sample: Sample, clock: Clock, now: float) -> tuple[Any, ...]:
    """What messages must have in common to share a source."""
    find_time(sample, draft := Draft(), clock, now)
    value = find_value(sample, draft)
    single = value and (value == BARE or value in names.VALUE)
    return sample.format, tuple(sample.each), draft.keys.get("time") is False, single and value


def infer(sample: Sample, topics: Collection[str], clock: Clock, now: float) -> Draft:
    draft = Draft({} if sample.format == "json" else {"format": sample.format})
    find_time(sample, draft, clock, now)
    value = "value" if sample.format == "senml" else find_value(sample, draft)
    signal = LabelColumns(sample, draft, value).signal(value) if value in sample.present else None
    value = value if signal else None
    if value:
        draft.take("value", value)
        find_unit(sample, draft)
    draft.used.add(signal or "")
    find_quality(sample, draft, value)
    draft.used.discard(signal or "")

    labels, templates = LabelColumns(sample, draft, value), {"each": ".".join(sample.each)}
    if signal and signal not in labels.levels and (split := labels.split(signal)):
        draft.take("tag", signal, "its parts are taken to name the machine and the signal")
        templates["tag_pattern"], signal = split[0], split[1][-1]
    machine = labels.machine(signal)
    draft.used.update(machine, [signal or ""])
    named = [labels.columns[key] for key in (*machine, *filter(None, [signal]))]
    templates["topic"] = _topic(topics, machine, signal, {str(column[0]) for column in named})
    _name_captures(draft, templates, machine, signal)

    by_signal: dict[str, list[Any]] = defaultdict(list)
    if signal and value:
        for name, cell in zip(labels.columns[signal], sample.columns[value], strict=True):
            by_signal[str(name)].append(cell)
        ignored = _pass_over_beside_value(sample, draft) + list(filter(names_secret, by_signal))
    else:
        ignored = _pass_over_among_signals(sample, draft, by_signal)
    if ignored:
        draft.keys["ignore"] = tuple(ignored[:_MAX_IGNORED])
    _add_signal_rules(draft, {name: by_signal[name] for name in by_signal if name not in ignored})
    implied = _IMPLIED[sample.format]
    draft.keys = {key: given for key, given in draft.keys.items() if given != implied.get(key)}
    return draft


def _topic(topics: Collection[str], machine: list[str], signal: str | None, ids: set[str]) -> str:
    """A level is fixed only if it never changed, and is no name of a machine or a signal."""
    levels = []
    for number, heard in enumerate(map(set, zip(*(t.split("/") for t in topics), strict=True)), 1):
        text = min(heard)
        fixed = len(heard) == 1 and not re.search("[{}]", text) and redacted(text) == text
        fixed = fixed and (text not in ids or number == 1)
        capture = f"{{level{number}}}"
        levels.append(text if fixed and capture not in (*machine, signal) else capture)
    return "/".join(levels)


def _name_captures(
    draft: Draft, templates: dict[str, str], machine: list[str], signal: str | None
) -> None:
    """Writes where the machine and the signal are. Other captures become wildcards."""
    renamed: dict[str, str] = {}
    for role, columns in (("machine", machine), ("signal", [signal] if signal else [])):
        if len(columns) > 1:
            paths = {f"field{n}": key for n, key in enumerate(columns, 1) if not is_capture(key)}
            captures = {key: f"{{{name}}}" for name, key in paths.items()}
            renamed |= {key: key for key in columns}
            draft.keys[role] = "-".join(captures.get(key, key) for key in columns)
            draft.keys |= {"captures": paths} if paths else {}
        elif columns and is_capture(columns[0]):
            renamed[columns[0]] = f"{{{role}}}"
        elif columns:
            draft.keys[role] = columns[0]
    if "tag" in draft.keys:
        renamed[draft.keys["tag"]] = draft.keys["tag"]
    for key, text in templates.items():
        for capture in _CAPTURE.findall(text):
            text = text.replace(capture, renamed.get(capture, "+" if key == "topic" else "*"))
        draft.keys |= {key: text} if text else {}


def _why_no_signal(sample: Sample, key: str) -> str | None:
    values = sample.present[key]
    if names_secret(key):
        return "a secret, by its name"
    if key not in sample.numeric:
        return "a long or nested array" if type(values[0]) is list else "text"
    if key in names.BOOKKEEPING or key in names.MACHINE or key in names.IDENTIFIER:
        return "an id or a counter of messages"
    return None


def _pass_over_beside_value(sample: Sample, draft: Draft) -> list[str]:
    """Notes what an item holds beside its one value. Returns the names to ignore."""
    spare = [key for key in sample.present if key not in {*draft.used, *draft.passed_over}]
    numbers = [key for key in spare if key in sample.numeric and may_be_signal(key)]
    # A bare number among objects that each hold a value is a value too.
    bare = {key: sample.siblings[key] for key in numbers if key in sample.siblings}
    if bare:
        draft.keys["value"] = (draft.keys["value"], BARE)
    for key in spare:
        if sample.format == "senml" or key in bare:
            continue
        why = _why_no_signal(sample, key)
        draft.passed_over[key] = why or "a number beside the value"
        values = sample.present[key]
        if not why and key not in names.METADATA and any(v != values[0] for v in values):
            draft.doubt("value", f"{key} changes too, and is not read; it may be a quality")
    return [name for key, name in sample.siblings.items() if key not in bare]


def _pass_over_among_signals(
    sample: Sample, draft: Draft, by_signal: dict[str, list[Any]]
) -> list[str]:
    """Sorts a reading's fields into `by_signal`, and the names to ignore, which it returns."""
    scope, ignored = "fields." if sample.format == "influx" else "", []
    for key, values in sample.present.items():
        inside, name = key.startswith(scope) and key[0] != "^", signal_name(key.removeprefix(scope))
        why = (
            None if key in draft.used else draft.passed_over.get(key) or _why_no_signal(sample, key)
        )
        if why or not (inside or key in draft.used):
            draft.passed_over[key] = why or "a number outside the items"
        # A sensor may have been failing for as long as we listened.
        failing = why == "text" and (
            names.QUANTITY.search(key) or names.FAILED.match(str(values[0]))
        )
        if inside and name != "time" and ((why and not failing) or (scope and key in draft.used)):
            ignored.append(name)
        elif inside and not why and key not in draft.used:
            by_signal[name] = values
    if any("." in name or short_array(values[0]) for name, values in by_signal.items()):
        draft.keys |= {} if scope else {"values": "."}
    if any(name in names.VALUE and len(name) > 1 for name in by_signal):
        draft.doubt(
            "signal", "a signal is called a value; if a field names it, set signal and value"
        )
    return ignored


def _add_signal_rules(draft: Draft, by_signal: dict[str, list[Any]]) -> None:
    rules: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, values in by_signal.items():
        texts = [value for value in values if type(value) is str]
        digits = list(filter(is_hex, texts))
        if field_shows_hex(digits) and 2 * len(digits) > len(texts):
            rules[name]["hex"] = True
            long = max(len(text.replace(" ", "")) for text in digits) > _MAX_HEX_DIGITS
            how = "too long for one number" if long else "read as one unsigned number"
            draft.doubt("signals", f"{name} is hexadecimal, and {how}; see bits and signed")
        elif any(map(is_padded, digits)):
            rules[name]["hex"] = False
            draft.doubt("signals", f"{name} is read as decimal; if it is not, set hex = true")
        elif any(len(short_array(value) or ()) > 1 for value in values[:20]):
            draft.doubt("signals", f"each place in the array {name} is taken to be one signal")
        if name.startswith("/") and (short := _shortest_name(name, by_signal)):
            rules[name]["rename"] = short
    draft.keys |= {"signals": dict(rules)} if rules else {}


def _shortest_name(path: str, others: Collection[str]) -> str | None:
    """The fewest last levels that no other signal ends with."""
    levels = path.split("/")
    for count in range(1, len(levels)):
        end = "/".join(levels[-count:])
        if end != "time" and not any(f"/{o}".endswith(f"/{end}") for o in others if o != path):
            return end
    return None
