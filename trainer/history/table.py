"""Files as one table of text cells, read by DuckDB."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from edge.arrays import Floats, Ints
from edge.errors import UserError


class Table:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        for path in paths:
            if not path.is_file():
                raise UserError(f"{path} is not a file")
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False})
        try:
            self._db.execute(
                "CREATE TABLE cells AS FROM read_csv(?, all_varchar = true, header = true,"
                " union_by_name = true)",
                [[str(path) for path in paths]],
            )
        except duckdb.Error as error:
            raise UserError(f"cannot read {self.name}: {error}") from None
        self.columns = self._db.table("cells").columns

    def __len__(self) -> int:
        return int(self._select("count(*)")[0])

    def find(self, column: str) -> str | None:
        """By name, in any letter case, or by position from 1."""
        by_name = {name.strip().casefold(): name for name in self.columns}
        by_place = {str(place): name for place, name in enumerate(self.columns, 1)}
        return (by_place | by_name).get(column.strip().casefold())

    def require(self, column: str, flag: str) -> str:
        if found := self.find(column):
            return found
        raise UserError(
            f"{self.name} has no column {column!r}; give {flag} a position from 1, "
            f"or one of: {', '.join(self.columns)}"
        )

    def numbers(self, column: str) -> Floats:
        """NaN for a cell that is not a finite number."""
        cell = _quoted(column)
        number = f"coalesce(try_cast({cell} AS DOUBLE), try_cast({cell} AS BOOLEAN)::INT, 'nan')"
        values = self._select(number)
        return np.where(np.isfinite(values), values, np.nan)

    def filled(self, column: str) -> int:
        return int(self._select(f"count({_quoted(column)})")[0])

    def categories(self, column: str) -> tuple[list[str], Ints]:
        """The distinct texts in order, and each row's index among them."""
        text = f"coalesce({_quoted(column)}, '')"
        self._db.execute(
            f"CREATE OR REPLACE TYPE label AS ENUM (SELECT DISTINCT {text} FROM cells ORDER BY 1)"
        )
        texts = self._db.execute("SELECT unnest(enum_range(NULL::label))").fetchall()
        return [text for (text,) in texts], self._select(f"enum_code({text}::label)::BIGINT")

    def records(self) -> list[dict[str, str | None]]:
        rows = self._db.table("cells").fetchall()
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def _select(self, expression: str) -> Any:
        return self._db.execute(f"SELECT {expression} AS it FROM cells").fetchnumpy()["it"]


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'
