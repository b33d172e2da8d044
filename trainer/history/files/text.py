"""Copies a text file as DuckDB reads it best: UTF-8, one kind of line end, no blank line."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from edge.core.errors import UserError

HEAD_LINES = 400
LONG_HEAD_LINES = 10_000  # for a preamble that fills the first
_CHUNK = 1 << 20
_BEFORE_EMPTY_LINE = re.compile(r"\n(?=\n)")


def copy_text(path: Path, encoding: str, copy: Path) -> bool:
    """Returns whether any line leaves a quote open."""
    open_quote = False
    with copy.open("w", encoding="utf-8", newline="") as out:
        for chunk in _chunks(path, encoding):
            text = chunk.replace("\0", "").replace("\ufeff", "").replace("\x1a", "")
            open_quote |= '"' in text and any(line.count('"') % 2 for line in text.split("\n"))
            # DuckDB would skip an empty line, and its rows would no longer number the lines.
            out.write(" " * text.startswith("\n") + _BEFORE_EMPTY_LINE.sub("\n ", text))
    return open_quote


def head(copy: Path, lines: int = HEAD_LINES) -> list[str]:
    with copy.open(encoding="utf-8") as file:
        return list(islice(file, lines))


def of_body(copy: Path) -> list[str]:
    """A few lines that are below any preamble: a small file's last, or some from the middle."""
    size = copy.stat().st_size
    with copy.open("rb") as file:
        file.seek(size // 2 if size > _CHUNK else 0)
        lines = list(islice(file, 1, 21)) if size > _CHUNK else file.readlines()[-5:]
    return [line.decode() for line in lines]


def collapse_spaces(copy: Path) -> None:
    """Leaves one space between cells that were lined up with several, and no `#` on a header."""
    _rewrite(copy, (" ".join(line.lstrip("#").split()) or " " for line in _lines(copy)))


def drop_open_quotes(copy: Path, separator: str) -> dict[int, str]:
    """Blanks and returns each line whose quote never closes, so it swallows no lines below."""
    broken: dict[int, str] = {}
    lines = _lines(copy)
    ahead: list[str] = []  # read, and not yet known to be whole rows

    def from_next_row() -> Iterator[str]:
        yield from ahead.copy()
        for line in lines:
            ahead.append(line)
            yield line

    def mended() -> Iterator[str]:
        number = 1
        while True:
            rows = csv.reader(
                from_next_row(), delimiter=separator, skipinitialspace=True, strict=True
            )
            try:
                if next(rows, None) is None:
                    return
                taken = rows.line_num
            except csv.Error:
                taken = 1
                if ahead[0].count('"') % 2:
                    broken[number], ahead[0] = ahead[0].strip(), " "
            yield from (line.rstrip("\n") for line in ahead[:taken])
            del ahead[:taken]
            number += taken

    _rewrite(copy, mended())
    return broken


def _lines(copy: Path) -> Iterator[str]:
    with copy.open(encoding="utf-8") as file:
        yield from file


def _rewrite(copy: Path, lines: Iterable[str]) -> None:
    draft = copy.with_suffix(".draft")
    with draft.open("w", encoding="utf-8", newline="") as out:
        out.writelines(f"{line}\n" for line in lines)
    draft.replace(copy)


def _chunks(path: Path, encoding: str) -> Iterator[str]:
    """The decoded text, in chunks of whole lines."""
    try:
        with (
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw,
            io.TextIOWrapper(raw, encoding) as file,
        ):
            while chunk := file.read(_CHUNK):
                yield chunk + file.readline()
    except UnicodeError as error:
        start = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(start - 20, 0) : start + 10]
        raise UserError(
            f"{path} is not {encoding} text (near {repr(near)[1:]}); name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
