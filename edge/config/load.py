"""Reads the config file, and says which key is wrong and how to mend it."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from edge.config.config import Config
from edge.errors import UserError


def load_config(path: Path | None, broker: str | None = None, **flags: object) -> Config:
    """The file, if there is one, under the flags that were given."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise UserError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    table |= {key: value for key, value in flags.items() if value is not None}
    if broker is not None and isinstance(table.setdefault("broker", {}), dict):
        table["broker"]["url"] = broker

    def to_path(_: type, value: Any) -> Path:
        # A path in the file is relative to the file; a flag is a Path already.
        if not isinstance(value, str | Path):
            raise TypeError("Expected a path")
        return path.parent / value if path and isinstance(value, str) else Path(value)

    try:
        return msgspec.convert(table, Config, dec_hook=to_path)
    except msgspec.ValidationError as error:
        raise UserError(f"{f'{path}: ' if path else ''}{_explain(str(error), table)}") from None


def _explain(error: str, table: Any) -> str:
    problem, _, where = error.partition(" - at `$.")
    keys = re.findall(r"[a-z_]+", where)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = type(getattr(Config(), keys[0]) if keys else Config()).__struct_fields__
        close = difflib.get_close_matches(unknown[1].lower(), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        return f"unknown key {'.'.join([*keys, unknown[1]])}; {hint}"
    for key in keys:
        table = table[key]
    if isinstance(table, dict) or keys[-1:] == ["url"]:
        return f"{'.'.join(keys)}: {problem}" if keys else problem
    return f"{'.'.join(keys)} is {table!r}: {problem}"
