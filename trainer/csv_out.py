"""Writes CSV in which a user's text stays text, also when a spreadsheet opens it."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edge.arrays import Floats
from trainer.output import replacing

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def writing_csv(path: Path, header: Iterable[str]) -> Iterator[Any]:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, header))
        yield writer


def as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undoes `as_text`, so that what we write reads back as it was."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def cells(numbers: Floats) -> Sequence[float | None]:
    """Empty where there is no number."""
    return [None if math.isnan(number) else number for number in numbers.tolist()]
