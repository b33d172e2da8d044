"""Finds the header among a table's first rows: titles may stand above it, and units below."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from trainer.history.spelling.column_names import KIND, MACHINE, TAG, TIME, UNIT, VALUE, bare
from trainer.history.spelling.dates import looks_dated
from trainer.history.spelling.unit_names import is_known_unit

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d.{0,20}")
_UNIT = re.compile(r"[(\[].*[)\]]|.*[°%].?|\w{1,3}/\w{1,3}|[a-zµ]{1,3}|m?bar|unit.*", re.IGNORECASE)
_USUAL = {*MACHINE, *TIME, *TAG, *VALUE, *KIND} - {"ts"}  # which is also a unit
_DATA = ("date", "number")
_MOST_TITLE_ROWS, _LAST_ROWS = 200, 4


@dataclass(frozen=True, slots=True)
class Layout:
    header: list[str]  # one for each column; empty where it has no name
    kinds: list[str]  # what each column mostly holds: date, number, text, or nothing
    units: list[str]
    header_line: int  # from 1; 0 if there is none
    skip: int  # lines above the data
    preamble: list[list[str]] = field(default_factory=list, compare=False)  # above the header

    def __str__(self) -> str:
        """Where the header is, unless that is the first line and the readings follow."""
        header = f"line {self.header_line}" if self.header_line else "none"
        usual = self.header_line == 1 and self.skip <= 1
        return "" if usual else f"{header}; the readings begin on line {self.skip + 1}"


def kind_of(cell: str) -> str:
    if cell.replace(".", "", 1).isdecimal():  # most cells, and spared the patterns
        return "number"
    if looks_dated(cell) or _TIME_OF_DAY.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "text" if cell else ""


def _is_quantity(cell: str) -> bool:
    number = _NUMBER.match(cell)
    return bool(number and is_known_unit(cell[number.end() :]))


def find_layout(rows: list[list[str]]) -> Layout:
    rows = [[cell.strip() for cell in row] for row in rows]
    width = max((len(row) for row in rows if any(row)), default=0)
    # `10 Hz` may be a title, unless the body writes its numbers so.
    united = sum(any(map(_is_quantity, row)) for row in rows[-_LAST_ROWS:]) > 1
    cells = [
        ["number" if united and _is_quantity(cell) else kind_of(cell) for cell in row]
        + [""] * (width - len(row))
        for row in rows
    ]
    sampled = _body_sample(rows, cells)
    body, below = [rows[n] for n in sampled], [cells[n] for n in sampled]
    kinds = [_commonest([row[column] for row in below]) for column in range(width)]
    data = [column for column, kind in enumerate(kinds) if kind in _DATA]

    header = _header_row(rows, cells, kinds, data)
    if header is None:
        start = next((n for n, row in enumerate(cells) if _is_data(row, kinds, data)), 0)
        width = Counter(map(len, body)).most_common(1)[0][0] if body else 0
        return Layout([""] * width, kinds[:width], [], 0, start)

    start, units = header + 1, list[str]()
    later = range(sampled[0], len(rows))
    words = {(c, text) for n in later for c, text in enumerate(rows[n]) if cells[n][c] == "text"}
    while "number" in kinds and start < len(rows) and not {*cells[start]} & {*_DATA}:
        if start < sampled[0] and words & set(enumerate(rows[start])):
            break  # it names a machine or a tag, so it is a bad reading
        if any(rows[start]) and (not units or bare(rows[start][0]) in UNIT):
            units = rows[start]
        start += 1
    titles = rows[header]
    named = [title for title in titles if title]
    if header and len(set(named)) < len(named):
        titles = _with_groups(titles, rows[header - 1])
    return Layout(titles, kinds[: len(titles)], units, header + 1, start, rows[:header])


def is_plain(layout: Layout, rows: list[list[str]]) -> bool:
    """Whether the layout is just a header line over numbers, and these rows fit it."""

    def fits(row: list[str]) -> bool:
        kinds = [kind_of(cell.strip()) for cell in row]
        agree = all(kind in ("", usual) for kind, usual in zip(kinds, layout.kinds, strict=False))
        return agree and len(row) == len(layout.header) and "number" in kinds

    return layout.header_line == layout.skip == 1 and bool(rows) and all(map(fits, rows))


def _body_sample(rows: list[list[str]], cells: list[list[str]]) -> list[int]:
    """The later half of the body, which is the last sizeable set of rows that look alike. However
    many they are, properties such as `Gain,1.5` count for little: each has a name of its own."""
    firsts = Counter(row[0] for row in rows if row)
    alike: dict[object, list[int]] = {}
    weights: dict[object, float] = {}
    for number, (row, kinds) in enumerate(zip(rows, cells, strict=True)):
        dates, numbers = kinds.count("date"), kinds.count("number")
        if dates or numbers:
            shape = dates and kinds.index("date") + 1, kinds[0], len(row)
            weight = (dates + numbers) * (10 if dates and numbers else 1)
            named = kinds[0] == "text" and firsts[row[0]] == 1
            alike.setdefault(shape, []).append(number)
            weights[shape] = weights.get(shape, 0) + weight / (20 if named else 1)
    most = max(weights.values(), default=0)
    sizeable = [
        alike[s] for s, w in weights.items() if w == most or (10 * w > most and alike[s][1:])
    ]
    filled = [number for number, kinds in enumerate(cells) if any(kinds)]
    body = max(sizeable, key=lambda numbers: numbers[len(numbers) // 2], default=filled)
    return [number for number in filled if body[len(body) // 2] <= number <= body[-1]]


def _commonest(kinds: list[str]) -> str:
    counts = Counter(filter(None, kinds))
    return max(("date", "number", "text"), key=counts.__getitem__) if counts else ""


def _is_data(row: list[str], kinds: list[str], data: list[int]) -> bool:
    return 2 * sum(row[column] == kinds[column] for column in data) > len(data)


def _header_row(
    rows: list[list[str]], cells: list[list[str]], kinds: list[str], data: list[int]
) -> int | None:
    """Of the rows with words where the columns hold data, the one that names most columns."""

    def may_be(row: list[str]) -> bool:
        words = [kinds[column] for column in data if row[column] == "text"]
        return "date" not in row and any(row) and ("date" in words or 2 * len(words) >= len(data))

    def titles(number: int) -> list[str]:
        return [cell for cell, kind in zip(rows[number], kinds, strict=False) if cell and kind]

    def score(number: int) -> float:
        return sum(0.4 if _UNIT.fullmatch(title) else 1 for title in set(titles(number)))

    def rank(number: int) -> tuple[bool, float, int]:
        usual = any(map(_is_usual, rows[number], kinds, strict=False))
        # In a tie the lower row wins, as the upper is a title; but among words alone, the first.
        order = number if data else -number
        return usual and len(titles(number)) >= most, score(number) + usual, order

    # A column that the body leaves empty is where a preamble has the names of its properties.
    alike = [*data, *[0] * (kinds[:1] == [""])]
    regular = [bool(data) and all(row[c] == kinds[c] for c in alike) for row in cells]
    stop = next((n for n, two in enumerate(pairwise(regular)) if all(two)), None)
    if stop is None:
        stop = max(_MOST_TITLE_ROWS, regular.index(True) if any(regular) else 0)
    candidates = [number for number, row in enumerate(cells[:stop]) if may_be(row)]
    # A header stands right above its body, unless the rows there name far fewer columns.
    start = regular.index(True) if any(regular) else 0
    preamble = max((n for n in range(start) if {*cells[n]} & {*_DATA}), default=-1)
    nearest = [number for number in candidates if preamble < number < start]
    if nearest and 4 * max(map(score, nearest)) >= 3 * max(map(score, candidates)):
        candidates = nearest
    most = max((len(titles(number)) for number in candidates), default=0)
    best = max(candidates, key=rank, default=None)
    return None if best is None else rows.index(rows[best])


def _is_usual(title: str, kind: str) -> bool:
    """Whether such a column often has this title: `Machine,Pump 7` over dates is a property."""
    name = bare(title)
    return bool(kind) and name in _USUAL and not (kind == "date" and name in MACHINE)


def _with_groups(titles: list[str], above: list[str]) -> list[str]:
    """Names that repeat are told apart by the row above, where each group is named once."""
    group, joined = "", []
    for column, title in enumerate(titles):
        group = (above[column] if column < len(above) else "") or group
        joined.append(f"{group}.{title}" if group and title and titles.count(title) > 1 else title)
    return joined
