"""Reads a field's values as numbers: bare, with a unit, in brackets, or in hexadecimal."""

import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np

from edge.config.sources import SignalRule
from edge.core.arrays import Floats
from edge.core.topics import MAX_ID_CHARS
from edge.core.values import DecimalMark, parse_number, parse_numbers, split_unit
from edge.decode.dictionary_column import Column
from edge.decode.json_parse import MAX_ARRAY
from edge.decode.json_path import NESTED

HEX, TEXT, NESTING = "hexadecimal", "text", "an array or an object"
PADDED = "digits that may be hexadecimal"
_REMEDIES = {
    PADDED: "to read it, set hex = true or hex = false under its source's `signals`",
    HEX: "to read it, set hex = true under its source's `signals`",
    TEXT: "if it is no signal, add it to its source's `ignore`",
    NESTING: f"a source reads objects, and arrays of up to {MAX_ARRAY} numbers",
}
_DROPS_TO_LOG = 3
_MAX_DROPPED, _MAX_FIELDS, _MAX_UNIT_CHARS, _MAX_MACHINES = 200, 10_000, 16, 200_000
_EXACT_BITS = 53
_NO_RULE = SignalRule()
_NUMERIC = frozenset({float, int, bool, NoneType})
_NOT_DECIMAL = re.compile(r"[^-+0-9.,\n]")
_HEX_DIGITS = re.compile(r"(?:0x)?([0-9a-f]{1,64})", re.IGNORECASE)
_ONLY_HEX = re.compile("[0-9a-fA-F]+")
_WHOLE_BYTES = re.compile(r"(?:[0-9a-f]{2})+", re.IGNORECASE)
# Whole bytes with a leading zero, each on a line. Hexadecimal is usually written so.
_PADDED = re.compile(r"\n0[0-9](?:[0-9]{2})+\n")
# These are also decimal: a number, perhaps with an exponent or a unit; and a code such as E001.
_ALSO_DECIMAL = re.compile(r"\d+|[1-9]\d*(?:[eE]\d{1,2}|[ACF])|[A-Fa-f]\d+")


def shows_hex(text: str) -> bool:
    """Whether this can only be hexadecimal. 0267 does not show it, but 02E1 and 026B do."""
    if text[:2] in ("0x", "0X"):
        return bool(_HEX_DIGITS.fullmatch(text))
    return bool(_WHOLE_BYTES.fullmatch(text)) and not _ALSO_DECIMAL.fullmatch(text)


def is_padded(text: str) -> bool:
    """Whether any line is such as 0267, which is as likely to be 615 as 267."""
    return bool(_PADDED.search(f"\n{text}\n"))


def is_hex(text: str) -> bool:
    return bool(_HEX_DIGITS.fullmatch(text))


def read_text(text: str, decimal: DecimalMark | None = None) -> tuple[float, str]:
    """The number, or NaN, and the unit that is written with it."""
    if text[:1] == "[" and text[-1:] == "]":
        text = "" if "," in text else text[1:-1]  # a comma there parts two numbers
    number, unit = split_unit(text)
    return parse_number(number, decimal), unit


@dataclass
class FieldNotes:
    """What decoding has found out about fields: their units, and which it cannot read."""

    units: dict[str, str] = field(default_factory=dict)  # by signal; empty if senders disagree
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by field and cause
    senders: dict[str, str] = field(default_factory=dict)  # the first, by machine
    merged: dict[str, str] = field(default_factory=dict)  # by machine: that it has several senders
    # The gateway takes these two as they fill.
    new_units: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def drop(self, name: str, cause: str, count: int) -> None:
        if (before := self.dropped[name, cause]) or len(self.dropped) < _MAX_DROPPED:
            self.dropped[name, cause] += count
            if before < _DROPS_TO_LOG <= before + count:
                text = f"dropping the field {name!r}, which holds {cause}; {_REMEDIES[cause]}"
                self.warnings.append(text)

    def sender(self, machine: str, sender: str) -> None:
        if len(self.senders) >= _MAX_MACHINES:
            self.senders.clear()
        first = self.senders.setdefault(machine, sender := sender[:MAX_ID_CHARS])
        if first != sender and machine not in self.merged and len(self.merged) < _MAX_DROPPED:
            self.merged[machine] = (
                f"{machine!r} comes from both {first!r} and {sender!r}; if it is two machines, "
                "make the sender a part of its source's `machine`"
            )
            self.warnings.append(self.merged[machine])

    def unit(self, signal: str, unit: str) -> None:
        known = self.units.get(signal)
        if known is None:
            if len(self.units) < _MAX_FIELDS:
                self.units[signal] = self.new_units[signal] = unit
        elif known not in ("", unit):
            self.units[signal] = self.new_units[signal] = ""
            self.warnings.append(
                f"{signal!r} comes in both {known!r} and {unit!r}, and is not converted; give "
                "each its own source, with a scale"
            )


@dataclass
class FieldReader:
    notes: FieldNotes
    fallbacks: Counter[str]
    rules: Mapping[str, SignalRule] = field(default_factory=dict)
    decimal: DecimalMark | None = None
    ignores: Callable[[str], bool] = lambda name: False
    doubts_padding: bool = False  # only where the config can settle the doubt, with `hex`

    def __post_init__(self) -> None:
        # Fields that are or may be hexadecimal, and why, by length. They are never decimal again.
        self._hex_lengths: dict[str, dict[int, str]] = {}
        self._hex_rules = any(rule.hex for rule in self.rules.values())

    @property
    def has_hex(self) -> bool:
        return self._hex_rules or bool(self._hex_lengths)

    def values(self, signal: Column, cells: list[Any]) -> Floats:
        """For cells of several signals. Those whose signal is None are left out, as NaN."""
        if (numbers := self.usual(cells, self.has_hex)) is not None:
            return numbers
        signal, numbers = signal.distinct(), np.full(len(cells), np.nan)
        order = np.argsort(signal.at, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(signal.at[order])) + 1):
            if name := signal.cells[signal.at[places[0]]]:
                numbers[places] = self.column(name, Column(cells, places).tolist())
        return numbers

    def column(self, name: str, cells: list[Any]) -> Floats:
        """One field's values; NaN where one is missing or cannot be read."""
        rule = self.rules.get(name, _NO_RULE)
        hexadecimal = bool(rule.hex) or name in self._hex_lengths
        if (numbers := self.usual(cells, hexadecimal)) is not None:
            return numbers
        if self.ignores(name):
            return np.full(len(cells), np.nan)
        if rule.hex and (numbers := _all_hex(cells, rule)) is not None:
            return numbers
        if not hexadecimal and (numbers := self._alike(name, cells)) is not None:
            return numbers
        try:
            given = Column.numbered(cells)
        except TypeError:
            given = Column.numbered(NESTED if type(c) in (dict, list) else c for c in cells)
        if rule.hex is None and len(self._hex_lengths) < _MAX_FIELDS:
            for cell in given.cells:
                if type(cell) is str and shows_hex(cell):
                    self._hex_lengths.setdefault(name, {})[len(cell)] = HEX
                elif type(cell) is str and self.doubts_padding and is_padded(cell):
                    self._hex_lengths.setdefault(name, {}).setdefault(len(cell), PADDED)
        read = given.map(lambda cell: self._read(name, cell, rule))
        dropped: Counter[str] = Counter()
        for (_, cause), count in zip(read.cells, np.bincount(given.at).tolist(), strict=True):
            if cause:
                dropped[cause] += count
        for cause, count in dropped.items():
            self.fallbacks["dropped_field"] += count
            self.notes.drop(name, cause, count)
        return read.map(lambda pair: pair[0]).array(float)

    def note_unit(self, name: str, unit: object) -> None:
        """A scale or an offset gives a value in some other unit."""
        rule = self.rules.get(name, _NO_RULE)
        fits = isinstance(unit, str) and 0 < len(unit) <= _MAX_UNIT_CHARS and unit.isprintable()
        if fits and (rule.scale, rule.offset) == (1, 0):
            self.notes.unit(rule.rename or name, str(unit))

    def usual(self, cells: list[Any], hexadecimal: bool) -> Floats | None:
        """Numbers alone, or text that is all decimal numbers, with no Python for each cell."""
        with suppress(struct.error, OverflowError):
            return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
        if set(map(type, cells)) <= _NUMERIC:
            return parse_numbers(cells)
        with suppress(TypeError):
            text = "\n".join(cells)
            if not (
                hexadecimal
                or _NOT_DECIMAL.search(text)
                or (self.doubts_padding and is_padded(text))
            ):
                numbers = parse_numbers(cells, self.decimal)
                return None if np.isnan(numbers).any() else numbers
        return None

    def _alike(self, name: str, cells: list[Any]) -> Floats | None:
        """As `usual`, where every number has the same brackets or unit."""
        if set(map(type, cells)) != {str}:
            return None
        number, unit = split_unit(first := cells[0])
        before, after = ("[", "]") if first[:1] == "[" else ("", first.removeprefix(number))
        text, joint = "\n".join([after, *cells, before]), f"{after}\n{before}"
        parts = text.split(joint)[1:-1]
        # A unit that is also a hexadecimal digit needs a look at each cell.
        if not after or is_hex(after) or len(parts) != len(cells) or (before and "," in text):
            return None
        if (numbers := self.usual(parts, False)) is not None:
            self.note_unit(name, unit)
        return numbers

    def _read(self, name: str, cell: Any, rule: SignalRule) -> tuple[float, str | None]:
        """The number, and the cause if the cell held something else."""
        if type(cell) is not str or not (text := cell.strip()):
            return parse_number(cell), None
        if cell == NESTED:
            return math.nan, NESTING
        if rule.hex:
            number = _from_hex(text, rule)
        elif len(text) in self._hex_lengths.get(name, ()) and is_hex(text):
            return math.nan, self._hex_lengths[name][len(text)]
        else:
            number, unit = read_text(text, self.decimal)
            if unit and not math.isnan(number):
                self.note_unit(name, unit)
        return number, TEXT if math.isnan(number) else None


def _all_hex(cells: list[Any], rule: SignalRule) -> Floats | None:
    """As `_from_hex`, at once, for the usual column: short, and all of one length."""
    if set(map(type, cells)) != {str} or len(lengths := set(map(len, cells))) > 1:
        return None
    low, high = rule.bits or (0, 4 * max(lengths) - 1)
    if max(high, 4 * max(lengths)) >= _EXACT_BITS or not _ONLY_HEX.fullmatch("".join(cells)):
        return None
    whole = np.fromiter(map(int, cells, repeat(16)), np.int64, len(cells))
    return np.asarray(_bit_field(whole, low, high, rule.signed), float)


def _bit_field(whole: Any, low: int, high: int, signed: bool) -> Any:
    width = high - low + 1
    number = whole >> low & (1 << width) - 1
    return number - (number >> width - 1 << width) * signed


def _from_hex(text: str, rule: SignalRule) -> float:
    if not (match := _HEX_DIGITS.fullmatch(text)):
        return math.nan
    low, high = rule.bits or (0, 4 * len(match[1]) - 1)
    number = _bit_field(int(match[1], 16), low, high, rule.signed)
    return float(number) if abs(number) < 1 << _EXACT_BITS else math.nan
