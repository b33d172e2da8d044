"""A private DuckDB with a fixed amount of memory, and the SQL that reads text cells in it.

`number_sql` is `edge.core.values.parse_number` for a whole column, built from the same patterns.
"""

from pathlib import Path

import duckdb

from edge.core.values import NUMBER_PATTERNS, NUMBER_WORDS, TO_ASCII, WHITESPACE

Database = duckdb.DuckDBPyConnection
PADDING = " \t\xa0"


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
    return f"CASE WHEN {padded} THEN nullif(trim({text}, '{PADDING}'), '') ELSE {text} END"


def plain_sql(cell: str) -> str:
    """The usual spelling alone, which is far quicker to plan and to run."""
    # DuckDB would take the id 1_2 for twelve.
    return f"CASE WHEN NOT contains({cell}, '_') THEN try_cast({cell} AS DOUBLE) END"


def number_sql(cell: str, comma_parts: set[int]) -> str:
    """NULL for a cell that is no number. Only 1,234 and 1.234 depend on the part's decimal mark."""
    foreign, ascii_ = "".join(TO_ASCII), "".join(TO_ASCII.values())
    text = f"""trim(CASE WHEN regexp_matches({cell}, '[{foreign}]')
        THEN translate({cell}, '{foreign}', '{ascii_}') ELSE {cell} END, '{WHITESPACE}')"""
    plain, point, comma = plain_sql(cell), _marked(text, "point"), _marked(text, "comma")
    words = " ".join(f"WHEN '{word}' THEN {number:g}" for word, number in NUMBER_WORDS.items())
    switch = f"""CASE WHEN regexp_matches({cell}, '(?i)^[{WHITESPACE}]*({"|".join(NUMBER_WORDS)})')
        THEN CASE lower(trim({cell}, '{WHITESPACE}')) {words} END END"""
    wordless = f"NOT regexp_matches({cell}, '[a-df-zA-DF-Z:/]')"  # spares text the slow part
    usual = f"""coalesce({plain},
        CASE WHEN {wordless} THEN coalesce({point}, {comma}) ELSE {switch} END)"""
    if comma_parts:
        quick = f"""CASE WHEN NOT contains({cell}, '.') AND NOT contains({cell}, '_')
            THEN try_cast(replace({cell}, ',', '.') AS DOUBLE) END"""
        usual = f"""CASE WHEN part IN {tuple(comma_parts)}
            THEN coalesce({quick}, CASE WHEN {wordless} THEN coalesce({comma}, {plain}, {point})
                ELSE {switch} END) ELSE {usual} END"""
    return f"CASE WHEN {cell} <> '' THEN {usual} END"


def _marked(text: str, mark: str) -> str:
    kept = "." if mark == "point" else ","
    digits = f"replace(regexp_replace({text}, '[^-+0-9eE{kept}]', '', 'g'), ',', '.')"
    return f"""CASE WHEN regexp_full_match({text}, $${NUMBER_PATTERNS[mark]}$$)
        THEN try_cast({digits} AS DOUBLE) END"""
