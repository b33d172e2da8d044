"""Tells hexadecimal text from decimal, and reads it."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from edge.config.sources import SignalRule
from edge.core.arrays import Floats

HEX, PADDED = "hexadecimal", "digits that may be hexadecimal"
# So many different values with no letter among them are decimal. In hexadecimal, six of any
# sixteen neighbours end in one.
_DECIMAL_AFTER = 32
_EXACT_BITS = 53
_DIGITS = re.compile(r"(?:0x)?([0-9a-f]{1,64}|(?:[0-9a-f]{2} ){1,31}[0-9a-f]{2})", re.IGNORECASE)
_BARE_DIGITS = re.compile("[0-9a-fA-F]+")
# Whole bytes with a leading zero, each on a line. Hexadecimal is usually written so.
_PADDED = re.compile(r"\n0[0-9](?:[0-9]{2})+\n")
_ALSO_DECIMAL = re.compile(
    r"""\d+ | [1-9][eE]\d\d? | [1-9]0+[eE][369]   # 267, 2e3, 50e3
    | [1-9]\d*(?:[ACF]|dBA?|\ [A-Fa-f]{2})       # with a unit: 12A, 65dB, 24 DC
    | [A-Fa-f]\d+ | [A-Fa-f](?:\w\w)*            # a code or a word among numbers: E001, BAD
    """,
    re.VERBOSE,
)


def is_hex(text: str) -> bool:
    """Whether it could be."""
    return bool(_DIGITS.fullmatch(text))


def shows_hex(text: str) -> bool:
    """Whether it can only be hexadecimal. 0267 does not show it, but 02E1 and 026B do."""
    return is_hex(text) and not _ALSO_DECIMAL.fullmatch(text)


def field_shows_hex(texts: Collection[str]) -> bool:
    """Whether a field's values do, together: beside 1267, 126A is no current."""
    lengths = {len(text) for text in texts if text.isdecimal()}
    return any(
        shows_hex(text) or (len(text) in lengths and re.fullmatch(r"\d{3,}[ACF]", text))
        for text in texts
    )


def is_padded(text: str) -> bool:
    """Whether any line is such as 0267, which is as likely to be 615 as 267."""
    return bool(_PADDED.search(f"\n{text}\n"))


@dataclass
class HexEvidence:
    """What one field's text has shown of its base, where the config does not give it."""

    causes: dict[int, str] = field(default_factory=dict)  # to drop text, by its length
    digits: set[str] = field(default_factory=set)  # different values, since the first padded one

    @property
    def is_decimal(self) -> bool:
        return len(self.digits) >= _DECIMAL_AFTER

    def see(self, text: str, doubts_padding: bool) -> None:
        if shows_hex(text):
            self.causes[len(text)] = HEX
        elif doubts_padding and not self.is_decimal:
            if is_padded(text):
                self.causes.setdefault(len(text), PADDED)
            if text.isdecimal() and self.causes.get(len(text)) == PADDED:
                self.digits.add(text)
            if self.is_decimal:
                self.causes = {n: cause for n, cause in self.causes.items() if cause == HEX}


def from_hex(text: str, rule: SignalRule) -> float:
    if not (match := _DIGITS.fullmatch(text)):
        return math.nan
    digits = match[1].replace(" ", "")
    low, high = rule.bits or (0, 4 * len(digits) - 1)
    number = _bit_field(int(digits, 16), low, high, rule.signed)
    return float(number) if abs(number) < 1 << _EXACT_BITS else math.nan


def all_from_hex(cells: list[Any], rule: SignalRule) -> Floats | None:
    """As `from_hex`, at once, for the usual column: short, and all of one length."""
    if set(map(type, cells)) != {str} or len(lengths := set(map(len, cells))) > 1:
        return None
    low, high = rule.bits or (0, 4 * max(lengths) - 1)
    if max(high, 4 * max(lengths)) >= _EXACT_BITS or not _BARE_DIGITS.fullmatch("".join(cells)):
        return None
    whole = np.fromiter(map(int, cells, repeat(16)), np.int64, len(cells))
    return np.asarray(_bit_field(whole, low, high, rule.signed), float)


def _bit_field(whole: Any, low: int, high: int, signed: bool) -> Any:
    width = high - low + 1
    number = whole >> low & (1 << width) - 1
    return number - (number >> width - 1 << width) * signed
