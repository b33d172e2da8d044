"""Resolves a SenML pack in JSON (RFC 8428) into records that each stand alone.

A record has its full `name`, that split into `device` and `signal`, and `time`, `value` and `unit`.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from edge.core.patterns import MAX_MATCHED_CHARS
from edge.decode.rejects import Cause, RejectError

_FIRST_ABSOLUTE_TIME = 2**28  # any less is relative to now
_SEPARATORS = ":/.-_"
_DEVICE_URN = re.compile(r"urn:(?:dev:\w+|uuid|imei):[^:/]+")
_SYMBOLS = {"Cel": "°C"}


class SenmlRecord(msgspec.Struct, gc=False):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bs: float | None = None
    n: str = ""
    t: float = 0.0
    u: str | None = None
    v: float | None = None
    s: float | None = None
    vb: bool | None = None
    vs: str | None = None
    vd: str | None = None


_parse = msgspec.json.Decoder(list[SenmlRecord]).decode


def resolve_pack(payload: bytes, now: float | None) -> list[dict[str, Any]]:
    """`now` is None on a counter, whose small stamps are not relative."""
    try:
        pack = _parse(payload)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise RejectError(Cause.NOT_SENML, str(error)) from None
    records: list[dict[str, Any]] = []
    relative = []
    base_name, base_unit, base_time, base_value, base_sum = "", None, 0.0, 0.0, 0.0
    for record in pack:
        # A base stands for every later record too, until another replaces it.
        base_name = base_name if record.bn is None else record.bn[:MAX_MATCHED_CHARS]
        base_time = base_time if record.bt is None else record.bt
        base_unit = base_unit if record.bu is None else record.bu
        base_value = base_value if record.bv is None else record.bv
        base_sum = base_sum if record.bs is None else record.bs
        value: Any
        if record.v is not None:
            value = base_value + record.v
        elif record.s is not None:
            value = base_sum + record.s
        else:
            value = next((v for v in (record.vb, record.vs) if v is not None), record.vd and {})
            if value is None and not record.n:
                continue  # it only sets bases
        labels = _labels(base_name, record.n[:MAX_MATCHED_CHARS], record.u or base_unit)
        records.append({**labels, "time": (time := base_time + record.t), "value": value})
        if time < _FIRST_ABSOLUTE_TIME:
            relative.append(records[-1])
    if relative and now is not None:
        # Nothing is measured after it is sent: such stamps count from a power-on.
        zero = now - max(0, *(record["time"] for record in relative))
        alike = len({record["time"] for record in relative}) == 1 and relative[0]["time"] >= 0
        for resolved in relative:
            resolved["time"] = None if alike else zero + resolved["time"]
    return records


@lru_cache(maxsize=16_384)
def _labels(base: str, own: str, unit: str | None) -> dict[str, str | None]:
    name = base + own
    if base and own:
        device, signal = base.rstrip(_SEPARATORS), own.lstrip(_SEPARATORS)
    elif urn := _DEVICE_URN.match(name):
        # One device's records may differ by their units alone.
        device, signal = urn[0], name[urn.end() :].strip(_SEPARATORS) or unit or "value"
    else:
        cut = max(map(name.rstrip(_SEPARATORS).rfind, ":/"))
        device, signal = name[: max(cut, 0)], name[cut + 1 :].rstrip(_SEPARATORS)
    symbol = _SYMBOLS.get(unit or "", unit)
    return {"name": name, "device": device or None, "signal": signal, "unit": symbol}
