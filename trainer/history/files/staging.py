"""Gathers files into one DuckDB table, `cells`, matching their columns by name."""

import re
import unicodedata

from trainer.history.column_names import fold
from trainer.history.files.database import Database, limit_memory
from trainer.history.files.header import Layout
from trainer.support.csv_writer import from_text

_UNIT_IN_TITLE = re.compile(r"(?:\[| \()([^\d\s].*)[\])]$")


class Staging:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.cells: dict[str, str] = {}  # each column's name in SQL, which is never the user's
        self.units: dict[str, str] = {}
        self.unnamed: set[str] = set()  # columns that their header skips

    def append(self, layout: Layout, query: str) -> None:
        """Blank rows are passed over."""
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
        columns: dict[str, str] = {}
        for place, written in enumerate(layout.header, 1):
            title = from_text(unicodedata.normalize("NFC", " ".join(written.split())))
            name = title or f"column{place}"
            while fold(name) in columns:
                name = f"{name} ({place})"
            columns[fold(name)] = name = known.get(fold(name), name)
            if name not in self.cells:
                self.cells[name] = f"c{len(self.cells)}"
            if layout.header_line and re.fullmatch(r"|Unnamed: \d+", title):  # as pandas writes it
                self.unnamed.add(name)
            below = "".join(layout.units[place - 1 : place]).strip("()[]")
            if unit := below or "".join(_UNIT_IN_TITLE.findall(title)):
                self.units[name] = unit
        return list(columns.values())
