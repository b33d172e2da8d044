"""Opens a state folder: makes it, locks it, and upgrades one from an earlier release."""

import fcntl
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from edge.core.errors import UserError
from edge.store import database
from edge.store.database import FILE_NAME, FORMAT, open_to_read, refusing_damage
from edge.store.migration import migrate


@contextmanager
def open_for_gateway(folder: Path) -> Iterator[sqlite3.Connection]:
    """Holds the folder against any other gateway."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not (folder / FILE_NAME).exists():
                with database.creating(folder) as db:
                    # 23 characters: the longest id that every broker must accept.
                    db.execute(
                        "INSERT INTO session VALUES (?)", [f"forewarn-{secrets.token_hex(7)}"]
                    )
            # Looked at read-only first, so that a file we refuse is left exactly as it was.
            _upgrade(folder, into=folder)
        except BlockingIOError:
            raise UserError(
                f"another gateway is using the state folder {folder}; "
                "stop it, or give this one its own with --state"
            ) from None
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


@contextmanager
def open_unchanged(folder: Path) -> Iterator[sqlite3.Connection]:
    """To read, also beside a gateway of an earlier release: its format is upgraded in a copy."""
    with TemporaryDirectory() as copy:
        upgraded = _upgrade(folder, into=Path(copy))
        with open_to_read(Path(copy) if upgraded else folder) as db:
            yield db


def _upgrade(folder: Path, into: Path) -> bool:
    with open_to_read(folder) as old:
        if database.format_of(old) == FORMAT:
            return False
    with refusing_damage(folder), database.creating(into) as new, open_to_read(folder) as old:
        migrate(old, new)
    return True
