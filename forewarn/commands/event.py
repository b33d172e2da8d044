"""`event`, which sends reports and commands to a running gateway."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge.core.errors import UserError
from edge.core.wording import counted
from forewarn.commands.history import DateOrder, Encoding, with_flags
from forewarn.commands.options import BrokerUrl, ConfigFile, option

if TYPE_CHECKING:
    from edge.core.events import Event

_MAX_PROBLEMS_SHOWN = _MAX_MACHINES_SHOWN = 20
_EFFECTS = {
    "inspection": "An inspection grades the alert that was open, and resets nothing.",
    "service": "A service's downtime is left out, and it clears and resets nothing.",
    "withdraw": "A withdrawal undoes the event that it names.",
    "ack": "An ack marks its machine's open alerts as seen.",
    "shelve": "A shelve holds back its machine's alerts until the time given.",
    "note": "A note is kept with its machine, and changes nothing.",
    "relearn": "A relearn makes the way that its machine runs now the new normal.",
    "retire": "A retire clears its machine's alerts, and deletes its retained topics.",
    "rename": "A rename moves its machine's state and history to the new name.",
}


def event(
    machine: Annotated[
        str | None,
        Argument(metavar="MACHINE", help="For ack, shelve and relearn, also a pattern: 'line2-*'."),
    ] = None,
    kind: Annotated[
        str | None,
        Argument(
            metavar="KIND",
            help="failure, repair, inspection, service, withdraw; or ack, shelve, note, relearn, "
            "retire, rename.",
        ),
    ] = None,
    at: Annotated[str | None, option("T", "ISO 8601, an epoch, the counter, or now.")] = None,
    id_: Annotated[
        str | None, option("ID", "The same id replaces an earlier event.", "--id")
    ] = None,
    end: Annotated[str | None, option("T", "When downtime ended.")] = None,
    fault_found: Annotated[str | None, option("true|false", "What was seen.")] = None,
    note: Annotated[str | None, option("TEXT", "Any text.")] = None,
    alert: Annotated[str | None, option("ID", "The id of the alert it answers.")] = None,
    until: Annotated[str | None, option("T", "When a shelf ends: a time, 8h, or now.")] = None,
    by: Annotated[str | None, option("NAME", "Who reports it, or did it.")] = None,
    mode: Annotated[str | None, option("TEXT", "How the machine failed.")] = None,
    to: Annotated[str | None, option("NAME", "For rename: the machine's new name.")] = None,
    of: Annotated[
        str | None, option("KIND", "For withdraw, with --at: the event, if it has no id.")
    ] = None,
    file: Annotated[list[Path] | None, option("FILE", "Many events: machine,time,kind.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what the events would do, and send nothing.")
    ] = False,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    broker: BrokerUrl = None,
    config: ConfigFile = None,
) -> None:
    """Report what happened to a machine, or answer its alerts.

    Fails unless a gateway confirms the event.
    """
    from edge.config.load import load_config
    from edge.core.clock import Clock, Duration
    from edge.core.events import parse_event
    from edge.mqtt.blocking_client import send_events

    settings, wall = load_config(config, broker), Clock(wall=True)
    if file and not machine:
        if any((at, id_, end, fault_found, note, alert, until, by, mode, to, of)):
            raise UserError("with --file, each event's fields are columns of the file, not flags")
        from trainer.history.event_list import read_event_rows

        file_settings = with_flags(settings, encoding=encoding, date_order=date_order)
        events = read_event_rows(file, file_settings)
    elif machine and kind and not file:
        now = time.time()
        at, end, until = (str(wall.show(now)) if t == "now" else t for t in (at, end, until))
        with suppress(ValueError):
            if (span := Duration.parse(until or "")).wall:
                until = str(wall.show(round(now + span.amount, 3)))
        fields = {"kind": kind, "time": at, "id": id_, "end": end, "until": until}
        fields |= {"fault_found": fault_found, "note": note, "alert": alert}
        fields |= {"by": by, "mode": mode, "to": to, "of": of}
        events = [(machine, {name: text for name, text in fields.items() if text is not None})]
    else:
        raise UserError("give either MACHINE KIND --at T, or --file CSV")
    try:  # only the gateway knows its clock
        parsed = [parse_event(name, given, wall) for name, given in events]
    except ValueError as error:
        problem = re.sub(r"`(\w+)`", r"--\1", str(error).replace("`time`", "--at"))
        raise UserError(problem) from None
    if file or dry_run:
        stamps = [given.get("time", "") for _, given in events]
        print(*_effects(parsed, stamps), sep="\n", flush=True)
    if dry_run:
        print("Nothing was sent.")
        return

    answers = zip(events, send_events(events, settings), strict=True)
    problems = [f"{given['kind']} of {name!r}: {why}" for (name, given), why in answers if why]
    if len(events) > 1:
        print(*problems[:_MAX_PROBLEMS_SHOWN], sep="\n", end="\n" * bool(problems), file=sys.stderr)
    if problems:
        many = f"{len(problems)} of {len(events)} events were not confirmed"
        raise UserError(many if len(events) > 1 else problems[0])
    print(f"The gateway confirmed {len(events)} event{'s' * (len(events) != 1)}.")


def _effects(events: list[Event], stamps: list[str]) -> Iterator[str]:
    """What a gateway will do with these events. `stamps` are their times as written."""
    kinds: Counter[str] = Counter(event.kind for event in events)
    machines = counted(len({event.machine for event in events}), "machine")
    yield f"To send, for {machines}: {', '.join(counted(n, kind) for kind, n in kinds.items())}."
    by_time = sorted(zip(events, stamps, strict=True), key=lambda pair: pair[0].time or 0)
    latest = {e.machine: (e.kind, at) for e, at in by_time if e.kind in ("failure", "repair")}
    if latest:
        yield (
            "A failure or repair ends its machine's life. Alerts raised before it are cleared and "
            "graded, and a failure with no alert may count as missed. The machine's normal is "
            "learned again from the readings after it, unless it is older than the gateway's "
            "recording. The latest of each machine:"
        )
        for machine, (kind, at) in sorted(latest.items())[:_MAX_MACHINES_SHOWN]:
            yield f"  {machine}: {kind} at {at}"
        if len(latest) > _MAX_MACHINES_SHOWN:
            yield f"  and {len(latest) - _MAX_MACHINES_SHOWN:,} more"
    yield from (effect for kind, effect in _EFFECTS.items() if kinds[kind])
