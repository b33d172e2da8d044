"""Writes a config as TOML: only what differs from the defaults, and from a source's preset."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from edge.config.config import Config
from edge.config.sources import Source, with_preset


def draft(config: Config) -> str:
    changed = _changed(config, Config())
    changed.pop("history", None)
    changed.pop("sources", None)
    changed["broker"] = {"url": config.broker.url} | changed.get("broker", {})
    tables = {key: changed.pop(key) for key in list(changed) if isinstance(changed[key], dict)}
    parts = [_lines(changed), *(f"[{key}]\n{_lines(table)}" for key, table in tables.items())]
    parts += [f"[[sources]]\n{_lines(keys_of(source))}" for source in config.sources]
    return "\n".join(filter(None, parts))


def keys_of(source: Source) -> dict[str, Any]:
    if source.preset:
        base = msgspec.convert(with_preset({"preset": source.preset}), Source)
        return {"preset": source.preset} | _changed(source, base)
    return {"topic": source.topic} | _changed(source)


def _changed(section: Any, base: Any = None) -> dict[str, Any]:
    changed = {}
    for field in msgspec.structs.fields(section):
        value = getattr(section, field.name)
        usual = getattr(base, field.name) if base else field.default
        if value != usual and value != {}:
            nested = isinstance(value, msgspec.Struct)
            changed[field.name] = _changed(value, usual) if nested else value
    return changed


def _lines(table: dict[str, Any]) -> str:
    return "".join(f"{_pair(key, value)}\n" for key, value in table.items())


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, msgspec.Struct):
        value = _changed(value)
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*pair) for pair in value.items())} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float):
        return repr(value)
    text = str(value.resolve()) if isinstance(value, Path) else value
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
