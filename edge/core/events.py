"""What people report about a machine, and what they tell the gateway to do about it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, get_args

import msgspec

from edge.core.clock import Clock

Report = Literal["failure", "repair", "inspection", "service", "withdraw"]  # what happened
Command = Literal["ack", "shelve", "note", "relearn", "retire", "rename"]  # what to do
Kind = Literal[Report, Command]
KINDS: tuple[Kind, ...] = get_args(Kind)
REPORTS: tuple[Kind, ...] = get_args(Report)
COMMANDS: tuple[Kind, ...] = get_args(Command)
FIELDS = ("kind", "time", "id", "end", "fault_found", "note", "alert", "by", "mode")
_NEEDS = dict.fromkeys(REPORTS, "time") | {"shelve": "until", "note": "note", "rename": "to"}
_TEXTS = ("id", "note", "alert", "by", "mode", "to", "ref")
MAX_TEXT = 4096

_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Event(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    machine: str
    kind: Kind
    time: float | None = None  # every report has one, but for a withdrawal by id
    id: str | None = None
    end: float | None = None  # readings up to here are downtime
    fault_found: bool | None = None
    note: str | None = None
    alert: str | None = None
    clock_epoch: int | None = None  # given only where a history shows it
    until: float | None = None  # of a shelf
    dated: bool = False  # `until` is wall time, though the machine's clock is a counter
    by: str | None = None  # who reported or did it
    mode: str | None = None  # how the machine failed
    to: str | None = None  # the new name, for `rename`
    of: Kind | None = None  # with `time`, the report to withdraw, where that has no id
    ref: str | None = None  # the sender's name for this one message
    redelivered: bool = False  # the broker says that it may have sent this before

    @property
    def key(self) -> str:
        """Reports with one key replace each other, so sending one twice counts it once."""
        return self.id or f"{self.kind}@{self.clock_epoch}:{self.time!r}"


class Receipt(msgspec.Struct, frozen=True):
    """A gateway's answer to an event that carries a `ref`, sent once the event is on disk."""

    ref: str
    gateway: str
    machine: str
    problem: str | None  # none means taken, for a machine that this gateway knows


def parse_event(machine: str, fields: Mapping[str, Any], clock: Clock) -> Event:
    """An event from a payload, a row or flags. Raises ValueError, naming the field at fault."""
    given = {name: value for name, value in fields.items() if value is not None and value != ""}
    kind, of = _kind("kind", given, KINDS), None
    if kind == "withdraw" and "id" not in given:
        if "of" not in given:
            raise ValueError("an event of kind withdraw needs `id`, or else `of` and `time`")
        of = _kind("of", given, REPORTS[:-1])
    if (needed := _NEEDS.get(kind)) and needed not in given and (of or kind != "withdraw"):
        raise ValueError(f"an event of kind {kind} needs `{needed}`")
    time, end = (clock.parse(given[name]) if name in given else None for name in ("time", "end"))
    if time is not None and end is not None and end < time:
        raise ValueError(f"end ({given['end']}) is before time ({given['time']})")
    found = _YES_NO.get(str(given.get("fault_found")).strip().lower())
    if found is None and "fault_found" in given:
        raise ValueError(f"fault_found is {given['fault_found']!r:.60}; use true or false")
    texts: dict[str, Any] = {name: _text(name, given.get(name)) for name in _TEXTS}
    until, dated = _until(given["until"], clock) if kind == "shelve" else (None, False)
    return Event(
        machine, kind, time, end=end, fault_found=found, until=until, dated=dated, of=of, **texts
    )


def event_fields(event: Event, clock: Clock) -> dict[str, Any]:
    """The inverse of `parse_event`: the fields that are set, as a payload or a row holds them."""
    fields = {name: value for name in FIELDS if (value := getattr(event, name)) is not None}
    return fields | {name: clock.show(fields[name]) for name in ("time", "end") if name in fields}


def _kind(name: str, given: Mapping[str, Any], kinds: tuple[Kind, ...]) -> Kind:
    for kind in kinds:
        if kind == str(given.get(name)).strip().lower():
            return kind
    raise ValueError(f"{name} is {given.get(name)!r:.60}; use one of {', '.join(kinds)}")


def _until(stamp: object, clock: Clock) -> tuple[float, bool]:
    for reading in (clock, Clock(True, clock.zone)):
        with suppress(ValueError):
            return reading.parse(stamp), reading.wall != clock.wall
    raise ValueError(f"until is {stamp!r:.60}; give a time in ISO 8601, an epoch or the counter")


def _text(name: str, value: object) -> str | None:
    if value is None:
        return None
    # A work-order number may come as a JSON number.
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    if len(text) > MAX_TEXT:
        raise ValueError(f"{name} is longer than {MAX_TEXT} characters")
    return text.encode(errors="replace").decode()
