"""The state folder: one SQLite file, with a format version, and a lock."""

import fcntl
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edge.core.errors import UserError
from edge.store.codec import Damaged

FORMAT = 1
FILE_NAME = "state.sqlite"
WAL_BYTES = 8 << 20

_APPLICATION_ID = int.from_bytes(b"FWRN")
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE session (client_id TEXT NOT NULL);
CREATE TABLE filters (filter TEXT PRIMARY KEY);
CREATE TABLE snapshot (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, piece BLOB NOT NULL);
CREATE TABLE journal (id INTEGER PRIMARY KEY, block BLOB NOT NULL);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
CREATE TABLE recording (
    id INTEGER PRIMARY KEY,
    recorded_at REAL NOT NULL,
    last_stamp REAL NOT NULL,
    machines BLOB NOT NULL,
    rows BLOB NOT NULL
);
"""


@contextmanager
def open_for_gateway(folder: Path) -> Iterator[sqlite3.Connection]:
    """Makes the folder if need be, and holds it against any other gateway."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not (folder / FILE_NAME).exists():
                _create(folder / FILE_NAME)
        except BlockingIOError:
            raise UserError(
                f"another gateway is using the state folder {folder}; "
                "stop it, or give this one its own with --state"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot use {folder} as the state folder: {error}") from None
        # Looked at read-only first, so that a file we refuse is left exactly as it was.
        with open_to_read(folder):
            pass
        db = stack.enter_context(closing(_connect(folder, "rw")))
        with refusing_damage(folder):
            db.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;  -- anything less can lose commits with the power
                PRAGMA secure_delete = OFF;
                PRAGMA journal_size_limit = {WAL_BYTES};
            """)
        yield db


@contextmanager
def open_to_read(folder: Path) -> Iterator[sqlite3.Connection]:
    """A consistent view, also while a gateway is writing."""
    if not (folder / FILE_NAME).exists():
        raise UserError(f"{folder} holds no gateway state; give the folder that `serve` logs")
    with refusing_damage(folder), closing(_connect(folder, "ro")) as db:
        db.execute("BEGIN")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise Damaged("it is not a Forewarn state file")
        if (written_in := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise UserError(
                f"{folder / FILE_NAME} is in state format {written_in}, and this release reads up "
                f"to {FORMAT}; upgrade Forewarn, or use another folder. It has not been changed"
            )
        yield db


@contextmanager
def refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.DatabaseError, Damaged) as error:
        if isinstance(error, sqlite3.DatabaseError) and cannot_write(error):
            raise UserError(f"cannot use {folder / FILE_NAME}: {error}") from None
        raise UserError(
            f"{folder / FILE_NAME} is damaged ({error}); restore the folder from a backup, or move "
            "it aside to start afresh. It has not been overwritten"
        ) from None


def cannot_write(error: sqlite3.Error) -> bool:
    """Whether the disk is at fault, and so the same write may work later."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_BUSY,
    )


def _connect(folder: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{(folder / FILE_NAME).resolve().as_uri()}?mode={mode}", uri=True)


def _create(path: Path) -> None:
    # Under another name until it is whole: then an empty or partial file is always damage.
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db, db:
        db.executescript(_SCHEMA)
        # 23 characters: the longest id that every broker must accept.
        db.execute("INSERT INTO session VALUES (?)", [f"forewarn-{secrets.token_hex(7)}"])
    draft.rename(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
