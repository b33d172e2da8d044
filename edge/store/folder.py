"""Opens a state folder: makes it, locks it, and upgrades one from an earlier release."""

import fcntl
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edge.core.errors import UserError
from edge.store import database
from edge.store.database import FILE_NAME, refusing_damage
from edge.store.migration import upgrade


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and holds it against any other writer."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"another gateway is using the state folder {folder}; "
                "stop it, or use another folder"
            ) from None
        yield


@contextmanager
def open_for_gateway(folder: Path) -> Iterator[sqlite3.Connection]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
            if not (folder / FILE_NAME).exists():
                with database.creating(folder) as db:
                    # 23 characters: the longest id that every broker must accept.
                    db.execute(
                        "INSERT INTO session VALUES (?)", [f"forewarn-{secrets.token_hex(7)}"]
                    )
            # Looked at read-only first, so that a file we refuse is left exactly as it was.
            upgrade(folder, into=folder)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot use {folder} as the state folder: {error}") from None
        db = stack.enter_context(closing(database.connect(folder, "rw")))
        with refusing_damage(folder):
            db.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;  -- anything less can lose commits with the power
                PRAGMA secure_delete = OFF;
                PRAGMA journal_size_limit = {database.WAL_BYTES};
            """)
        yield db
