"""Finds the separator that makes a file's body a consistent table of dates and numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from trainer.history.spelling.dates import TIME_OF_DAY, looks_dated

_SEPARATORS = "\t;|,"  # in a tie the comma loses, as it may be a decimal mark
_NUMBER = r"[-+]?(\d{1,3}([.,']\d{3})+|\d*)([.,]\d+)?([eE][-+]?\d+)?"
_DATA = re.compile(rf"{_NUMBER}|{TIME_OF_DAY}")
_QUOTED = re.compile(r'(?<![^,;\t|\n])"(?:[^"]|""){0,4000}"(?![^,;\t|\n])')
_LINES, _CELLS = 40, 40  # that are judged
_FADE = 0.9  # of a line's vote, for each line below it: a preamble may be longer than the body


def split(lines: Iterable[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def find_separator(lines: list[str]) -> str:
    """A space stands for any white space."""
    text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), "".join(lines))
    last = [line[:100_000] for line in text.split("\n") if line.strip()][: -_LINES - 1 : -1]

    def score(separator: str) -> float:
        by_width: Counter[int] = Counter()
        for place, line in enumerate(last):
            if separator in line and len(cells := split([line], separator)[0]) > 1:
                by_width[len(cells)] += _FADE**place * _vote(cells[:_CELLS])  # type: ignore[assignment]
        return max(by_width.values(), default=0)

    scores = {separator: score(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    only_stamps = any(looks_dated(line.strip()) for line in last[:1])
    return best if only_stamps or 4 * scores[best] > score(" ") else " "


def _vote(cells: list[str]) -> float:
    """Grows with the share of the line that is in whole dates and numbers. A wrong separator cuts
    some of them in two, and leaves others joined."""
    texts = [cell.strip() for cell in cells]
    share = sum(len(text) for text in texts if _is_data(text)) / max(sum(map(len, texts)), 1)
    return 0.1 + share**2 + 4 * (share == 1)


@lru_cache(1024)
def _is_data(cell: str) -> bool:
    return len(cell) < 60 and (bool(_DATA.fullmatch(cell)) or looks_dated(cell))
