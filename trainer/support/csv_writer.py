"""Writes CSV in which a user's text stays text, also when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import msgspec
import numpy as np

from edge.core.arrays import Floats
from edge.core.clock import Clock
from trainer.support.atomic_write import replacing

_DAY_S = 86_400
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Writer:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.rows = csv.writer(file, lineterminator="\n").writerows

    def columns(self, *columns: Sequence[str]) -> None:
        """Writes rows given as columns: several times quicker, but it quotes nothing."""
        if len(columns[0]):
            self._file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


@contextmanager
def writing_csv(path: Path, header: Iterable[str]) -> Iterator[Writer]:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = Writer(file)
        writer.rows([map(as_text, header)])
        yield writer


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undoes `as_text`, so that what we write reads back as it was."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def text_cells(texts: Iterable[str]) -> np.typing.NDArray[np.object_]:
    """A user's texts, ready for `Writer.columns`."""
    quoted = (
        '"' + t.replace('"', '""') + '"' if _NEEDS_QUOTES.search(t) else t
        for t in map(as_text, texts)
    )
    return np.array(list(quoted), object)


def number_cells(numbers: Floats) -> list[str]:
    """As `repr` writes them, and empty where there is no number."""
    if not len(numbers):
        return []
    # msgspec finds the same digits ten times as fast, but formats exponents differently.
    cells = msgspec.json.encode(numbers.tolist()).decode()[1:-1].replace("null", "").split(",")
    size = np.abs(numbers)
    rows = np.flatnonzero((size >= 1e16) | ((size < 1e-4) & (size > 0)))
    for row, number in zip(rows.tolist(), numbers[rows].tolist(), strict=True):
        cells[row] = repr(number)
    return cells


def stamp_cells(stamps: Floats, clock: Clock) -> list[str]:
    """As the clock formats them. Dates and times of day recur, so each is formatted once."""

    def shown(numbers: Floats, part: slice) -> Any:
        distinct, place = np.unique(numbers, return_inverse=True)
        return np.array([str(text)[part] for text in clock.show_all(distinct)], object)[place]

    if not clock.wall:
        return list(shown(stamps, slice(None)))
    days, micros = np.divmod(np.round(stamps * 1e6).astype(np.int64), _DAY_S * 10**6)
    date = len("2026-01-31")
    return list(shown(days * float(_DAY_S), slice(date)) + shown(micros / 1e6, slice(date, None)))
