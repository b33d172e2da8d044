"""Refuses files that hold several tables, whose values would land under the wrong name or time."""

from collections.abc import Collection, Sequence

from edge.core.errors import UserError
from trainer.history.column_names import bare, fold
from trainer.history.files.database import literal
from trainer.history.files.table import Table

_MOST_HEADERS = 1000


def check_one_table(
    table: Table, time: Sequence[str], ignored: Collection[str], all_timed: bool
) -> None:
    if not all_timed:  # a header holds no time
        _check_stacked(table, time[0])
    _check_side_by_side(table, time[0], ignored)


def _check_stacked(table: Table, time: str) -> None:
    """A logger that restarts writes its header again, perhaps with other channels."""
    names = ", ".join(literal(name.lower()) for name in table.columns)
    again = table.db.sql(f"""
        SELECT rowid, {", ".join(map(table.text, table.columns))} FROM cells
        WHERE lower({table.text(time)}) IN ({names}) LIMIT {_MOST_HEADERS}""")
    for row, *titles in again.fetchall():
        if fold(time) not in (fold(title or "") for title in titles):
            continue
        for name, title in zip(table.columns, titles, strict=True):
            if title and fold(" ".join(title.split())) not in fold(name):
                raise UserError(
                    f"{table.place(row)} is a second header, with {title!r} where the first has "
                    f"{name!r}; split the file there, and give both parts"
                )


def _check_side_by_side(table: Table, time: str, ignored: Collection[str]) -> None:
    """Some trend exports give each signal a time column of its own."""
    for other in table.columns[table.columns.index(time) + 2 : -1]:
        if other in ignored or bare(other).rstrip("0123456789") != bare(time).rstrip("0123456789"):
            continue
        differ = table.select(f"coalesce(({table.text(time)}) <> ({table.text(other)}), false)")
        before = table.columns[table.columns.index(other) - 1]
        if differ.any() and table.is_numeric(before) and not table.is_numeric(other):
            raise UserError(
                f"{table.place(int(differ.argmax()))}: {time!r} and {other!r} differ, as if each "
                "signal had stamps of its own; export one time column, or a row for each time, "
                f"tag and value (or give --ignore {other!r} to use {time!r} for all)"
            )
