"""Resolves a SenML pack in JSON (RFC 8428) into records that each stand alone.

A record has its full `name`, that split into `device` and `signal`, and `time`, `value` and `unit`.
"""

import re
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import msgspec

from edge.core.patterns import MAX_MATCHED_CHARS
from edge.decode.rejects import Cause, RejectError
from edge.decode.typed_records import TypedRecord

_FIRST_ABSOLUTE_TIME = 2**28  # any less is relative to now
KEYS = "time", "value", "name", "device", "signal", "unit"
_SEPARATORS = ":/.-_"
_DEVICE_URN = re.compile(r"urn:(?:dev:\w+|uuid|imei):[^:/]+")
_Text = Annotated[str, msgspec.Meta(max_length=MAX_MATCHED_CHARS)]
_SYMBOLS = {"Cel": "°C"}


class SenmlRecord(msgspec.Struct, gc=False):
    bn: _Text | None = None
    bt: float | None = None
    bu: _Text | None = None
    bv: float | None = None
    bs: float | None = None
    n: _Text = ""
    t: float = 0.0
    u: _Text | None = None
    v: float | None = None
    s: float | None = None
    vb: bool | None = None
    vs: str | None = None
    vd: str | None = None


class ResolvedRecord(TypedRecord):
    """Far quicker to make than a dict, and paths lead into it all the same."""

    places: ClassVar[dict[str, int]] = {key: place for place, key in enumerate(KEYS)}
    field0: float | None
    field1: Any
    field2: str
    field3: str | None
    field4: str
    field5: str | None


_parse = msgspec.json.Decoder(list[SenmlRecord]).decode


def resolve_pack(payload: bytes, now: float | None) -> list[ResolvedRecord]:
    """`now` is None on a counter, whose small stamps are not relative."""
    try:
        pack = _parse(payload)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise RejectError(Cause.NOT_SENML, str(error)) from None
    records: list[ResolvedRecord] = []
    relative = []
    base_name, base_unit, base_time, base_value, base_sum = "", None, 0.0, 0.0, 0.0
    for record in pack:
        # A base stands for every later record too, until another replaces it.
        if record.bn is not None:
            base_name = record.bn
        if record.bt is not None:
            base_time = record.bt
        if record.bu is not None:
            base_unit = record.bu
        if record.bv is not None:
            base_value = record.bv
        if record.bs is not None:
            base_sum = record.bs
        value: Any
        if record.v is not None:
            value = base_value + record.v
        elif record.s is not None:
            value = base_sum + record.s
        else:
            value = next((v for v in (record.vb, record.vs) if v is not None), record.vd and {})
            if value is None and not record.n:
                continue  # it only sets bases
        labels = _labels(base_name, record.n, record.u or base_unit)
        records.append(ResolvedRecord(time := base_time + record.t, value, *labels))
        if time < _FIRST_ABSOLUTE_TIME:
            relative.append(records[-1])
    if relative and now is not None:
        # Nothing is measured after it is sent: such stamps count from a power-on.
        zero = now - max(0, *(record.field0 or 0 for record in relative))
        alike = (
            len({record.field0 or 0 for record in relative}) == 1 and (relative[0].field0 or 0) >= 0
        )
        for resolved in relative:
            resolved.field0 = None if alike else zero + (resolved.field0 or 0)
    return records


@lru_cache(maxsize=16_384)
def _labels(base: str, own: str, unit: str | None) -> tuple[str, str | None, str, str | None]:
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
    return name, device or None, signal, symbol
