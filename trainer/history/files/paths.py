"""Which files the paths stand for, and what a machine is called after its file."""

import os
from collections.abc import Collection, Sequence
from itertools import zip_longest
from pathlib import Path

from edge.core.errors import UserError

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
JSON = {".jsonl", ".ndjson", ".json"}
_KNOWN = {".csv", ".tsv", ".tab", ".txt", ".dat"} | WORKBOOKS | PARQUET | JSON


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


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
        if file.is_file() and extension(file) in _KNOWN and file.resolve() not in taken
        # Hidden files, and the locks that spreadsheets leave beside an open workbook.
        if not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    ]
    if not found:
        raise UserError(f"the folder {path} has no file that ends in {', '.join(sorted(_KNOWN))}")
    return found


def machine_names(sources: Sequence[tuple[Path, str | None]]) -> list[str]:
    """For each file and sheet, its own name, with its folders where that alone would clash."""
    stems = [(*path.absolute().parent.parts, _stem(path)) for path, _ in sources]
    places = [
        (*stem, sheet) if sheet and stems.count(stem) > 1 else stem
        for stem, (_, sheet) in zip(stems, sources, strict=True)
    ]
    last = [place[-1] for place in places]
    if len(set(last)) == len(set(places)):
        return last
    shared = next(n for n, level in enumerate(zip_longest(*places)) if len(set(level)) > 1)
    return ["/".join(place[shared : -1 if len(set(last)) == 1 else None]) for place in places]


def _stem(path: Path) -> str:
    name = path.stem if path.suffix.lower() == ".gz" else path.name
    return os.fsencode(Path(name).stem).decode(errors="replace")
