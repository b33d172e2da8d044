"""`event`, which sends reports and commands to a running gateway."""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument

from edge.core.errors import UserError
from forewarn.commands.history import DateOrder, Encoding, with_flags
from forewarn.commands.options import BrokerUrl, ConfigFile, option

_MAX_PROBLEMS_SHOWN = 20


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
    file: Annotated[Path | None, option("CSV", "Many events: machine,time,kind.")] = None,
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
    # Checked first, so that a file goes whole or not at all. Only the gateway knows its clock.
    for number, (name, given) in enumerate(events, 1):
        try:
            parse_event(name, given, wall)
        except ValueError as error:
            where = f"{file}, event {number}: " if file else ""
            problem = f"{where}{error}".replace("`time`", "a time" if file else "--at")
            raise UserError(re.sub(r"`(\w+)`", r"\1" if file else r"--\1", problem)) from None

    answers = zip(events, send_events(events, settings), strict=True)
    problems = [f"{given['kind']} of {name!r}: {why}" for (name, given), why in answers if why]
    if len(events) > 1:
        print(*problems[:_MAX_PROBLEMS_SHOWN], sep="\n", end="\n" * bool(problems), file=sys.stderr)
    if problems:
        many = f"{len(problems)} of {len(events)} events were not confirmed"
        raise UserError(many if len(events) > 1 else problems[0])
    print(f"The gateway confirmed {len(events)} event{'s' * (len(events) != 1)}.")
