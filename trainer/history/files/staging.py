"""Chooses the files and sheets that hold the wanted table, and copies their cells into DuckDB."""

import logging
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path

from edge.core.errors import UserError
from edge.core.wording import short_list
from trainer.history.files.header import Layout
from trainer.history.files.sources import EXTENSIONS, Part, extension
from trainer.history.files.sql import Database, limit_memory
from trainer.history.spelling import column_names
from trainer.history.spelling.column_names import find_named, fold
from trainer.history.spelling.unit_names import unit_in_title
from trainer.support.csv_writer import from_text

Fit = Callable[[Layout], int]  # scores how much a file looks like the wanted kind of table

log = logging.getLogger("forewarn")


def readings_fit(layout: Layout) -> int:
    return 4 * ("number" in layout.kinds) + 2 * _timed(layout) + (not _of_events(layout))


def events_fit(layout: Layout) -> int:
    return 2 * _timed(layout) + _of_events(layout)


def tag_table_fit(layout: Layout) -> int:
    return bool(find_named(layout.header, column_names.TAG)) + (not _timed(layout))


def files_of(path: Path, others: Collection[Path] = ()) -> list[Path]:
    """A file itself, or a folder's tables at any depth, except the `others`."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    taken = {other.resolve() for other in others}
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and extension(file) in EXTENSIONS and file.resolve() not in taken
        # Hidden files, and the locks that spreadsheets leave beside an open workbook.
        if not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    ]
    if not found:
        raise UserError(f"the folder {path} has no file that ends in {', '.join(EXTENSIONS)}")
    return found


def best_parts(parts: list[Part], fit: Fit) -> list[Part]:
    """The parts that score highest. The others are notes, summaries, or another kind of table."""
    fits = [fit(part.layout) if part.layout.header else -1 for part in parts]
    best = max(fits)
    chosen = [part for part, score in zip(parts, fits, strict=True) if score == best]
    if others := [str(part) for part, score in zip(parts, fits, strict=True) if score < best]:
        log.warning("not read, as they hold something else: %s", short_list(others))
    first: dict[object, Part] = {}
    for part in chosen:
        other = first.setdefault(part.path, part)
        if {*map(fold, part.layout.header), ""} != {*map(fold, other.layout.header), ""}:
            raise UserError(
                f"{part.path} has different tables on the sheets {other.sheet!r} and "
                f"{part.sheet!r}; choose one with --sheet (for events, sheet in [history.events])"
            )
    return chosen


def _timed(layout: Layout) -> bool:
    return "date" in layout.kinds or bool(find_named(layout.header, column_names.TIME))


def _of_events(layout: Layout) -> bool:
    return bool(find_named(layout.header, column_names.KIND))


class Staging:
    """Builds the DuckDB table `cells` from several files, matching their columns by name."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.cells: dict[str, str] = {}  # each column's name in SQL, which is never the user's
        self.units: dict[str, str] = {}
        self.unnamed: set[str] = set()  # columns that their header skips

    def append(self, layout: Layout, query: str) -> None:
        """Adds the query's rows, less the blank ones."""
        known = len(self.cells)
        if not (columns := self._columns(layout)):
            return
        added = [f"{cell} TEXT" for cell in list(self.cells.values())[known:]]
        if not known:
            self._db.execute(
                f"CREATE TABLE cells (part INT, line BIGINT, flaw TEXT, {', '.join(added)})"
            )
        for column in added if known else ():
            self._db.execute(f"ALTER TABLE cells ADD {column}")
        limit_memory(self._db, len(self.cells))
        values = ", ".join(f"v{place}" for place in range(len(columns)))
        self._db.execute(f"""
            INSERT INTO cells (part, line, flaw, {", ".join(self.cells[name] for name in columns)})
            SELECT part, line, flaw, {values} FROM ({query})
            WHERE v0 >= '!' OR flaw IS NOT NULL OR trim(concat({values}), ' \t\xa0') <> ''""")

    def _columns(self, layout: Layout) -> list[str]:
        known = {fold(name): name for name in self.cells}
        columns: list[str] = []
        titles = [" ".join(written.split()) for written in layout.header]
        for place, written in enumerate(titles, 1):
            title = from_text(unicodedata.normalize("NFC", written))
            name = title or f"column{place}"
            while name in columns:
                name = f"{name} ({place})"
            # Another file's spelling of it, unless this file has that one too.
            if name not in self.cells and known.get(fold(name), name) not in (*columns, *titles):
                name = known.get(fold(name), name)
            columns.append(name)
            if name not in self.cells:
                self.cells[name] = f"c{len(self.cells)}"
            if layout.header_line and re.fullmatch(r"|Unnamed: \d+", title):  # as pandas writes it
                self.unnamed.add(name)
            below = re.sub(r"^[(\[](.*)[)\]]$", r"\1", "".join(layout.units[place - 1 : place]))
            if unit := below or unit_in_title(title):
                self.units[name] = unit
        return columns
