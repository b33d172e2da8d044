"""Which of a folder's files, or of a workbook's sheets, hold the table that is sought."""

import logging
from collections.abc import Callable

from edge.core.errors import UserError
from trainer.history import column_names as names
from trainer.history.files.header import Layout
from trainer.history.files.sources import Part

Fit = Callable[[Layout], int]

log = logging.getLogger("forewarn")


def as_readings(layout: Layout) -> int:
    return 4 * ("number" in layout.kinds) + 2 * _timed(layout) + (not _of_events(layout))


def as_events(layout: Layout) -> int:
    return 2 * _timed(layout) + _of_events(layout)


def as_tags(layout: Layout) -> int:
    return bool(names.usual(layout.header, names.TAG)) + (not _timed(layout))


def choose(parts: list[Part], fit: Fit) -> list[Part]:
    """Those that fit best. The others are notes, summaries, or another kind of table."""
    fits = [fit(part.layout) if part.layout.header else -1 for part in parts]
    best = max(fits)
    chosen = [part for part, score in zip(parts, fits, strict=True) if score == best]
    if others := [str(part) for part, score in zip(parts, fits, strict=True) if score < best]:
        log.warning("not read, as they hold something else: %s", names.some(others))
    first: dict[object, Part] = {}
    for part in chosen:
        other = first.setdefault(part.path, part)
        if {*map(names.fold, part.layout.header), ""} != {
            *map(names.fold, other.layout.header),
            "",
        }:
            raise UserError(
                f"{part.path} has different tables on the sheets {other.sheet!r} and "
                f"{part.sheet!r}; choose one with --sheet (for events, sheet in [history.events])"
            )
    return chosen


def _timed(layout: Layout) -> bool:
    return "date" in layout.kinds or bool(names.usual(layout.header, names.TIME))


def _of_events(layout: Layout) -> bool:
    return bool(names.usual(layout.header, names.KIND))
