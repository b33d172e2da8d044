import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.core.errors import UserError
from forewarn.commands.history import DateOrder, Encoding, with_flags
from forewarn.commands.options import BrokerUrl, ConfigFile

_SHOWN = 20


def event(
    machine: Annotated[
        str | None,
        Argument(metavar="MACHINE", help="For ack, shelve and relearn, also a pattern: 'line2-*'."),
    ] = None,
    kind: Annotated[
        str | None,
        Argument(
            metavar="KIND",
            help="failure, repair, inspection, withdraw, ack, shelve, relearn or retire.",
        ),
    ] = None,
    at: Annotated[
        str | None, Option("--at", metavar="T", help="ISO 8601, an epoch, the counter, or now.")
    ] = None,
    id_: Annotated[
        str | None, Option("--id", metavar="ID", help="The same id replaces an earlier event.")
    ] = None,
    end: Annotated[str | None, Option("--end", metavar="T", help="When downtime ended.")] = None,
    fault_found: Annotated[
        str | None, Option("--fault-found", metavar="true|false", help="What was seen.")
    ] = None,
    note: Annotated[str | None, Option("--note", metavar="TEXT", help="Any text.")] = None,
    alert: Annotated[
        str | None, Option("--alert", metavar="ID", help="The id of the alert it answers.")
    ] = None,
    until: Annotated[
        str | None, Option("--until", metavar="T", help="When a shelf ends: a time, 8h, or now.")
    ] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="CSV", help="Many events: machine,time,kind.")
    ] = None,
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
    from edge.mqtt.send_events import report

    settings, wall = load_config(config, broker), Clock(wall=True)
    if file and not machine:
        from trainer.history.event_list import read_event_rows

        events = read_event_rows(
            file, with_flags(settings, encoding=encoding, date_order=date_order)
        )
    elif machine and kind and not file:
        now = time.time()
        at, end, until = (str(wall.show(now)) if t == "now" else t for t in (at, end, until))
        with suppress(ValueError):
            if (span := Duration.parse(until or "")).wall:
                until = str(wall.show(round(now + span.amount, 3)))
        fields = {"kind": kind, "time": at, "id": id_, "end": end, "until": until}
        fields |= {"fault_found": fault_found, "note": note, "alert": alert}
        events = [(machine, {name: text for name, text in fields.items() if text is not None})]
    else:
        raise UserError("give either MACHINE KIND --at T, or --file CSV")
    # Checked first, so that a file goes whole or not at all. Only the gateway knows its clock.
    for number, (name, given) in enumerate(events, 1):
        try:
            parse_event(name, given, wall)
        except ValueError as error:
            where = f"{file}, event {number}: " if file else ""
            raise UserError(
                f"{where}{error}".replace("`time`", "a time" if file else "--at").replace(
                    "`until`", "--until"
                )
            ) from None

    answers = zip(events, report(events, settings), strict=True)
    problems = [f"{given['kind']} of {name!r}: {why}" for (name, given), why in answers if why]
    if len(events) > 1:
        print(*problems[:_SHOWN], sep="\n", end="\n" * bool(problems), file=sys.stderr)
    if problems:
        many = f"{len(problems)} of {len(events)} events were not confirmed"
        raise UserError(many if len(events) > 1 else problems[0])
    print(f"The gateway confirmed {len(events)} event{'s' * (len(events) != 1)}.")
