"""What counts as a number, a good quality and a placeholder, in history files and live alike.

A model is trained on files and scores live messages, so the two must read a value the same way.
The decoder calls these functions; the history reader builds its SQL from the same constants.
"""

import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from edge.core.arrays import Flags, Floats, Ints

DecimalMark = Literal["point", "comma"]
# Flags, codes, ranges of codes, and words in any case. A word that ends in * is a prefix.
GoodQualities = tuple[bool | float | str | tuple[float, float], ...]

NUMBER_WORDS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
WHITESPACE = " \t\r\n\xa0"
# The minus sign, full-width forms, and Arabic, Persian and Devanagari digits.
TO_ASCII = {"\u2212": "-", "\uff0d": "-", "\uff0e": "."} | {
    chr(zero + digit): str(digit) for zero in (0xFF10, 0x660, 0x6F0, 0x966) for digit in range(10)
}
_GROUP_MARKS = " '\u2019\xa0\u202f"
_GROUPED = rf"[1-9]\d{{0,2}}([%s{_GROUP_MARKS}]\d{{3}})+"
# By decimal mark: 1,234.5 and 1.234,5. Both Python and DuckDB run these patterns.
NUMBER_PATTERNS = {
    "point": rf"(?:[-+] *)?({_GROUPED % ','}|\d*)(\.\d*)?([eE][-+]?\d+)?",
    "comma": rf"(?:[-+] *)?({_GROUPED % '.'}|\d*)(,\d*)?([eE][-+]?\d+)?",
}
AMBIGUOUS_COMMA = r"[-+]?[1-9]\d{0,2},\d{3}([eE][-+]?\d+)?"  # 1,234 fits both patterns
# A number and its unit, as two groups; Python and DuckDB both run it. With no space between, only
# a sign or a usual unit counts, so that a serial number such as 4711XK stays text.
_SIGNED_UNIT = "[%°µμΩ℃℉‰][A-Za-z0-9/]{0,8}"
_USUAL_UNIT = (
    "[kMm]?(?:A|V|W|Wh|VA|var|Hz|Pa|bar|g|m|s|l|L|N|Nm)|C|F|K|h|hPa|psi|rpm|RPM|dBm?|ppm|lx|min|"
    "(?:mm|m|in|l|L|kg|t|m3|m³)/(?:s|s2|s²|min|h)"
)
_ANY_UNIT = "(?:1/)?[A-Za-z%°µμΩ℃℉‰][A-Za-z0-9%°µμΩ²³/·^()]{0,11}"
_MINUS, _SPACES = "\u2212", " \xa0\u202f"
WITH_UNIT = (
    rf"([-+{_MINUS}]?[.,]?\d(?:[\d.,{_GROUP_MARKS}]*\d)?(?:[eE][-+]?\d+)?)"
    rf"([{_SPACES}]+{_ANY_UNIT}|{_SIGNED_UNIT}|{_USUAL_UNIT})"
)

_GOOD_WORDS = ("good*", "ok", "valid", "normal", "gut", "bon", "bueno", "buono", "goed")
_OPC_CLASSIC_GOOD = (192, 255)
DEFAULT_GOOD: GoodQualities = (True, _OPC_CLASSIC_GOOD, *_GOOD_WORDS)
# Not in the default, since 0 is good in OPC UA but bad in OPC Classic, and as a flag. The top two
# bits of a status code mean bad and uncertain, and 1 to 0x3FF are not status codes.
_OPC_UA_GOOD: GoodQualities = (0, (0x400, 0x3FFF_FFFF), *_GOOD_WORDS)

_NUMERIC_CHARACTERS = re.compile(f"[-+0-9.,eE{_GROUP_MARKS}{''.join(TO_ASCII)}]+")
_ASCII_TABLE = str.maketrans(TO_ASCII)
_PATTERNS = {mark: re.compile(pattern) for mark, pattern in NUMBER_PATTERNS.items()}
_AS_FLOAT_LITERAL = {
    "point": str.maketrans("", "", f",{_GROUP_MARKS}"),
    "comma": str.maketrans(",", ".", f".{_GROUP_MARKS}"),
}
# An IP address can look like a number with dots between its thousands.
_AMBIGUOUS = re.compile(rf"{AMBIGUOUS_COMMA}|\d+(\.\d+){{3}}")
_WITH_UNIT = re.compile(WITH_UNIT)
_HEXADECIMAL = re.compile("0x[0-9a-f]{1,8}")


def parse_number(cell: Any, decimal: DecimalMark | None = None) -> float:
    """A JSON value or a cell of text as a number; NaN if it is none.

    `decimal` settles what 1,234 and 1.234 mean. Without it the first is NaN, and the second is
    read as JSON would read it.
    """
    if type(cell) is not str:
        try:
            return math.nan if cell is None else float(cell)
        except TypeError, OverflowError:
            return math.nan
    text = cell.strip(WHITESPACE)
    if not _NUMERIC_CHARACTERS.fullmatch(text):
        return NUMBER_WORDS.get(text.lower(), math.nan)
    if decimal != "comma":
        try:  # the usual spelling needs none of the patterns
            return float(text)
        except ValueError:
            pass
    text = text.translate(_ASCII_TABLE)
    if decimal or not _AMBIGUOUS.fullmatch(text):
        for mark in (decimal or "point", "point" if decimal == "comma" else "comma"):
            if _PATTERNS[mark].fullmatch(text):
                with suppress(ValueError):  # marks with no digit
                    return float(text.translate(_AS_FLOAT_LITERAL[mark]))
    return math.nan


def split_unit(text: str) -> tuple[str, str]:
    """`61.5 °C` as the number's text and the unit. Any other text comes back with no unit."""
    match = _WITH_UNIT.fullmatch(text.strip(WHITESPACE))
    return (match[1], match[2].strip()) if match else (text, "")


def parse_numbers(cells: list[Any], decimal: DecimalMark | None = None) -> Floats:
    """`parse_number` for a column, but "inf" may be infinite. The result may be read-only."""
    with suppress(struct.error, OverflowError):  # numbers alone, at several times NumPy's speed
        return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
    with suppress(TypeError, ValueError, OverflowError):
        values = np.fromiter(cells, np.float64, len(cells))
        # NumPy reads text as Python does, which would take the id 1_2 for twelve.
        text = _joined_text(cells)
        if not text or (text.isascii() and "_" not in text and decimal != "comma"):
            return values
    return np.array([parse_number(cell, decimal) for cell in cells])


def is_good(quality: object, good: GoodQualities = DEFAULT_GOOD) -> bool:
    """Whether a value of this quality can be used: it has none, or one that is listed as good."""
    if quality is None or not (text := str(quality).strip().casefold()):
        return True
    code = _quality_code(text)

    def matches(entry: bool | float | str | tuple[float, float]) -> bool:
        if isinstance(entry, str):
            word = entry.casefold()
            return text.startswith(word[:-1]) if word.endswith("*") else text == word
        return entry[0] <= code <= entry[1] if isinstance(entry, tuple) else code == entry

    return any(map(matches, good))


def likely_good(qualities: Sequence[str], counts: Ints) -> GoodQualities:
    """Whether 0 is good, judged from all of a column's distinct qualities and their counts."""
    codes, (low, high) = np.array(list(map(_quality_code, qualities))), _OPC_CLASSIC_GOOD
    classic = ((codes >= low) & (codes <= high)).any()
    worded = any(quality.lower() in NUMBER_WORDS for quality in qualities)
    mostly_ones = counts[codes == 1].sum() >= max(int(counts[codes == 0].sum()), 1)
    return DEFAULT_GOOD if classic or worded or mostly_ones else _OPC_UA_GOOD


def _quality_code(text: str) -> float:
    """A quality as a number, which may be written as 0xC0; NaN for a word such as Good."""
    return int(text, 16) if _HEXADECIMAL.fullmatch(text.lower()) else parse_number(text)


def is_placeholder(values: Floats, missing: float | Sequence[float]) -> Flags:
    """Marks the numbers, such as -9999, that `--missing` says stand for no value."""
    return np.isin(values, missing)


def without_placeholders(values: Floats, missing: float | Sequence[float]) -> Floats:
    """`values`, of any shape, with NaN for each placeholder. The given array is not changed."""
    if not np.size(missing):
        return values
    return np.where(is_placeholder(values, missing), np.nan, values)


def _joined_text(cells: list[Any]) -> str:
    """All the text among the cells. A column is rarely mixed, and then needs no test per cell."""
    with suppress(TypeError):
        sum(filter(None, cells))
        return ""
    with suppress(TypeError):
        return "".join(cells)
    return "".join([cell for cell in cells if type(cell) is str])
