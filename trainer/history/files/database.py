"""A private DuckDB that keeps to a fixed amount of memory, and quoting for it."""

from pathlib import Path

import duckdb

Database = duckdb.DuckDBPyConnection


def connect(scratch: Path) -> Database:
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": str(scratch / "spill"),
            "threads": 2,  # each needs its own share of that memory
        }
    )
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    limit_memory(db)
    return db


def limit_memory(db: Database, columns: int = 0) -> None:
    """The rest spills to disk. Each column needs a few blocks of its own."""
    db.execute(f"SET memory_limit = '{256 + 2 * columns}MB'")


def literal(text: str) -> str:
    return "'" + text.encode(errors="replace").decode().replace("'", "''").replace("\0", "") + "'"


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def trimmed(text: str) -> str:
    """NULL for a cell that holds only white space."""
    # Most cells have nothing to trim, and looking costs far less than trying.
    padded = f"{text} < '!' OR {text}[-1] IN (' ', '\t', '\xa0') OR starts_with({text}, '\xa0')"
    return f"CASE WHEN {padded} THEN nullif(trim({text}, ' \t\xa0'), '') ELSE {text} END"
