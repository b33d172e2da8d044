"""Finds the tables in the paths given, and copies their cells into the database."""

import csv
from collections.abc import Collection, Sequence
from pathlib import Path

import duckdb

from edge.config.history import HistoryConfig
from edge.core.errors import UserError
from trainer.history.column_names import some
from trainer.history.files import database as sql
from trainer.history.files import paths as files
from trainer.history.files import select_tables as choice
from trainer.history.files.sources import Opener, Part, queries
from trainer.history.files.staging import Staging
from trainer.history.skipped_rows import Omissions


def fill(
    db: sql.Database,
    scratch: Path,
    paths: Sequence[Path],
    settings: HistoryConfig,
    fit: choice.Fit,
    others: Collection[Path],
) -> tuple[Staging, list[Part], Omissions]:
    staged, parts = Staging(db), list[Part]()
    opener, place = Opener(db, scratch, settings), some(map(str, paths), 3)
    try:
        for path in dict.fromkeys(paths):
            found: list[Part] = []
            for file in files.files_of(path, others):
                place = str(file)
                found += opener.parts(file)
            parts += choice.choose(found, fit)
        omissions = Omissions(db, list(map(str, parts)))
        for run, query in queries(parts):
            place = "one of " * (len(run) > 1) + some(map(str, run), 3)
            staged.append(run[0].layout, query)
        omissions.add_lines(
            [
                (number, line, "a quote is never closed", text)
                for number, part in enumerate(parts)
                for line, text in part.broken.items()
            ]
        )
    except (duckdb.Error, csv.Error, OSError) as error:
        reason = str(error).partition("\n")[0].replace(str(scratch), "...")
        raise UserError(f"cannot read {place}: {reason}") from None
    for copy in scratch.glob("*.part"):
        copy.unlink()
    return staged, parts, omissions
