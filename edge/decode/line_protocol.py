"""Parses InfluxDB's line protocol into objects with `name`, `tags`, `fields` and `timestamp`."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from edge.decode.rejects import Cause, RejectError

_NAME = r"(?:[^ ,=\\\n]|\\.)++"
_VALUE = r'"(?:[^"\\]|\\.)*+"|[^ ,"\r\n]++'
_SERIES = rf"(?:[^ ,\\\n]|\\.)++(?:,{_NAME}={_NAME})*+"
_FIELDS = rf"{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+"
_LINE = re.compile(
    rf"(?:#[^\n]*+|({_SERIES}) +({_FIELDS})(?: +(-?\d{{1,19}}))?)[ \r]*+(?:\n\s*+|\Z)"
)
_TAG, _FIELD = re.compile(rf",({_NAME})=({_NAME})"), re.compile(rf"({_NAME})=({_VALUE}),?")
_MEASUREMENT = re.compile(r"(?:[^,\\]|\\.)++")
_ESCAPE = re.compile(r'\\([ ,="\\])')
_FLAGS = {"t": True, "true": True, "f": False, "false": False}
_MAX_CACHED_CHARS = 1024
_as_numbers: Callable[[str], Any] = msgspec.json.Decoder(dict[str, float | bool]).decode


def parse_lines(payload: bytes) -> list[dict[str, Any]]:
    try:
        text = payload.decode().strip()
    except UnicodeDecodeError:
        raise RejectError(Cause.NOT_LINE_PROTOCOL, "it is not UTF-8") from None
    if '"' not in text and "\\" not in text and "#" not in text:
        with suppress(ValueError, msgspec.DecodeError):
            return list(map(_usual_line, text.split("\n")))
    points, done = [], 0
    while done < len(text):
        if not (line := _LINE.match(text, done)):
            number = text.count("\n", 0, done) + 1
            detail = f"line {number} is not `measurement,tag=text field=value stamp`"
            raise RejectError(Cause.NOT_LINE_PROTOCOL, detail)
        if line[1]:
            fields = {_unescape(name): _value(value) for name, value in _FIELD.findall(line[2])}
            points.append(_point(line[1], fields, line[3]))
        done = line.end()
    return points


def _usual_line(line: str) -> dict[str, Any]:
    """With no text and no escapes, the fields are a few replacements away from JSON."""
    series, fields, *stamp = line.split(" ")
    if stamp and (len(stamp) > 1 or not stamp[0].isdecimal()):
        raise ValueError
    pairs = f"{fields},".replace("i,", ",").replace("u,", ",")[:-1]
    numbers = _as_numbers('{"' + pairs.replace(",", ',"').replace("=", '":') + "}")
    return _point(series, numbers, stamp[0] if stamp else None)


def _point(series: str, fields: dict[str, Any], stamp: str | None) -> dict[str, Any]:
    name, tags = (_known_series if len(series) < _MAX_CACHED_CHARS else _series)(series)
    return {"name": name, "tags": tags, "fields": fields, "timestamp": stamp and float(stamp)}


def _series(text: str) -> tuple[str, dict[str, str]]:
    if not (name := _MEASUREMENT.match(text)):
        raise ValueError
    tags = _TAG.findall(text, name.end())
    return _unescape(name[0]), {_unescape(key): _unescape(value) for key, value in tags}


_known_series = lru_cache(maxsize=16_384)(_series)


def _value(text: str) -> float | bool | str:
    if text[0] == '"':
        return _unescape(text[1:-1])
    with suppress(ValueError):
        return float(text[:-1] if text[-1] in "iu" else text)
    return _FLAGS.get(text.lower(), text)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)
