"""Judges whether each file's column writes a decimal comma, which settles 1,234 and 1.234."""

import logging
from typing import NamedTuple

from edge.core.errors import UserError
from edge.core.values import AMBIGUOUS_COMMA, NUMBER_PATTERNS
from trainer.history.files.sources import Part
from trainer.history.files.sql import Database, trimmed

_ONLY_COMMA = r"-?\d+,(\d\d?|\d{4,})"
_AMBIGUOUS_POINT = r"\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*"
_FIRST_ROWS = 500
_NEARER, _NEAR_INDEED = 30, 200  # as ratios: 30 is as far from 1 as from 1000

log = logging.getLogger("forewarn")


class _Grouping(NamedTuple):
    """Of a column in which every point may stand between thousands."""

    line: int
    text: str
    likely: bool  # its other cells say that they do
    possible: bool  # one of them is nearer to that reading


def comma_parts(
    db: Database, cells: dict[str, str], parts: list[Part], given: str | None
) -> dict[str, set[int]]:
    """By column, the parts that write decimal commas. Its own cells decide, or else the file's."""
    if given:
        return {name: set(range(len(parts)) if given == "comma" else ()) for name in cells}
    found: dict[str, set[int]] = {name: set() for name in cells}
    # Most columns show a decimal point in their first rows, and need no further look.
    tests = (
        f"bool_or(contains({c}, '.') AND NOT regexp_full_match({c}, '{_AMBIGUOUS_POINT}'))"
        for c in cells.values()
    )
    first = db.execute(f"SELECT {', '.join(tests)} FROM (FROM cells LIMIT {_FIRST_ROWS})")
    open_ = [name for name, shown in zip(cells, first.fetchall()[0], strict=True) if not shown]
    commas = " OR ".join(f"contains({cell}, ',')" for cell in cells.values())
    points = "".join(f" OR contains({cells[name]}, '.')" for name in open_)
    if not _any(db, commas + points):
        return found
    pointless = [name for name in open_ if not _any(db, f"contains({cells[name]}, '.')")]
    grouped = {name: _groupings(db, cells[name]) for name in open_ if name not in pointless}
    if not (any(grouped.values()) or _any(db, commas)):
        return found
    votes = {}
    for name, cell in cells.items():
        # With no point to outvote them, the first decimal commas of a file settle its column.
        quick = name in pointless and len(parts) == 1
        early = _votes(db, cell, f"(FROM cells LIMIT {_FIRST_ROWS})") if quick else {}
        votes[name] = early if early and early[0][0] > 0 else _votes(db, cell, "cells")
    warned = set()
    for number, part in enumerate(parts):
        here = {name: by_part[number] for name, by_part in votes.items() if number in by_part}
        of_file = sum(lead for lead, _ in here.values())
        own = {name: by_part[number] for name, by_part in grouped.items() if number in by_part}
        thousands = of_file == 0 and any(grouping.likely for grouping in own.values())
        for name, (lead, doubtful) in here.items():
            if (lead or of_file) > 0:
                found[name].add(number)
            elif doubtful and not (lead or of_file):
                line, text = doubtful
                raise UserError(
                    f"{part}, line {line}: in {text!r} ({name}) the comma may mark decimals or "
                    "thousands; give --decimal comma or --decimal point"
                )
            elif name in own:
                line, text, likely, possible = own[name]
                if likely := likely or thousands:
                    found[name].add(number)
                # Semicolons are the separator of countries that write a decimal comma.
                possible = possible or (part.separator == ";" and not of_file)
                if (likely or possible) and name not in warned:
                    warned.add(name)
                    log.warning(
                        "%s, line %d: in %r (%s) the point is taken to mark %s; if it does not, "
                        "give --decimal %s",
                        *(part, line, text, name),
                        *(("thousands", "point") if likely else ("decimals", "comma")),
                    )
    return found


def _any(db: Database, condition: str) -> bool:
    return bool(db.sql(f"FROM cells WHERE {condition} LIMIT 1").fetchall())


def _groupings(db: Database, cell: str) -> dict[int, _Grouping]:
    """By part, for a column in which every point may stand between thousands."""
    rows = db.sql(f"""
        SELECT part, min((line, text)) FILTER (pointed), min(abs(number)) FILTER (pointed),
            bool_or(pointed AND ends_with(text, '0')), bool_or(pointed AND number < 0),
            list(DISTINCT number) FILTER (NOT pointed AND abs(number) < 1000),
            bool_or(NOT pointed AND abs(number) >= 1000 AND abs(number) NOT IN (9999, 99999))
        FROM (SELECT part, line, trim({cell}) AS text, contains({cell}, '.') AS pointed,
                try_cast({cell} AS DOUBLE) AS number FROM cells) WHERE number IS NOT NULL
        GROUP BY part
        HAVING bool_and(regexp_full_match(text, '{_AMBIGUOUS_POINT}')) FILTER (pointed)""")
    found = {}
    for part, (line, text), least, padded, signed, wholes, ungrouped in rows.fetchall():
        # Among positive values, -200 is a placeholder.
        sizes = {abs(whole) for whole in wholes or () if whole >= 0 or signed}
        likely = not ungrouped and _are_thousands(least, padded, sizes)
        found[part] = _Grouping(line, text, likely, max(sizes, default=0) > _NEARER * least)
    return found


def _are_thousands(least: float, padded: bool, wholes: set[float]) -> bool:
    """`least` is the smallest number with a point, and `wholes` are those with none.

    Beside 998, 1.000 is a thousand, as that is far nearer. One number alone must be near indeed,
    since it may be a placeholder or a spike. And whoever writes 1.480 for a fraction writes 12.000.
    """
    measured = wholes - {0, 255, 999}
    if not measured:
        return padded and 999 in wholes and least < 1.5
    if padded and len(measured) + (0 in wholes) > 1:
        return True
    return max(measured) > least * (_NEARER if len(measured) > 1 else _NEAR_INDEED)


def _votes(db: Database, cell: str, rows: str) -> dict[int, tuple[int, tuple[int, str] | None]]:
    """By part: how many more cells need a decimal comma than a point, and an ambiguous cell."""
    found = db.sql(f"""
        SELECT part, sum(lead), min((line, text)) FILTER (either) FROM (
            SELECT part, line, if(usual, NULL, {trimmed(cell)}) AS text,
                if(usual, 1, regexp_full_match(text, $${NUMBER_PATTERNS["comma"]}$$)::INT
                    - regexp_full_match(text, $${NUMBER_PATTERNS["point"]}$$)::INT) AS lead,
                regexp_full_match(text, '{AMBIGUOUS_COMMA}') AS either
            FROM (SELECT *, regexp_full_match({cell}, '{_ONLY_COMMA}') AS usual FROM {rows}
                  WHERE contains({cell}, ',') OR contains({cell}, '.')))
        GROUP BY part""")
    return {part: (lead, doubtful) for part, lead, doubtful in found.fetchall()}
