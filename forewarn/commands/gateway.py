"""The commands that run a gateway or deal with one: `serve` and `event`."""

import logging
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.core.errors import UserError
from forewarn.commands.history import DateOrder, Encoding, with_flags
from forewarn.commands.options import (
    BrokerUrl,
    ConfigFile,
    Context,
    Horizon,
    Learn,
    RunningRule,
    option,
    parse_names,
)

_MAX_PROBLEMS_SHOWN = 20


def serve(
    config: ConfigFile = None,
    model: Annotated[
        Path | None,
        option("MODEL", "From `train`. With none, anomalies are still found.", "--model"),
    ] = None,
    broker: BrokerUrl = None,
    state: Annotated[Path | None, option("DIR", "Where state and recording are kept.")] = None,
    listen: Annotated[str | None, option("HOST:PORT", "HTTP; 127.0.0.1:9788 if unset.")] = None,
    scores: Annotated[bool, Option("--scores", help="Publish every reading's result.")] = False,
    check: Annotated[
        bool, Option("--check", help="Check the config and models, and start nothing.")
    ] = False,
    learn: Learn = None,
    running: RunningRule = None,
    context: Context = "",
    horizon: Horizon = None,
) -> None:
    """Run the gateway.

    It scores live readings, raises alerts, and grades them.
    """
    from edge.config.load import load_config
    from edge.service.serve import check_config, serve

    for handler in logging.getLogger("forewarn").handlers:
        line = "%(asctime)s %(levelname)s %(message)s"
        handler.setFormatter(logging.Formatter(line, "%Y-%m-%dT%H:%M:%S%z"))
    flags = {"model": model if str(model) != "none" else None, "state": state, "listen": listen}
    detection = {"learn": learn, "running": running, "horizon": horizon}
    others = {"scores": scores or None, "context": parse_names(context) or None}
    read_config = partial(load_config, config, broker, **flags, **detection, **others)
    if check:
        print(check_config(read_config()))
    else:
        serve(read_config)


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
    at: Annotated[str | None, option("T", "ISO 8601, an epoch, the counter, or now.")] = None,
    id_: Annotated[
        str | None, option("ID", "The same id replaces an earlier event.", "--id")
    ] = None,
    end: Annotated[str | None, option("T", "When downtime ended.")] = None,
    fault_found: Annotated[str | None, option("true|false", "What was seen.")] = None,
    note: Annotated[str | None, option("TEXT", "Any text.")] = None,
    alert: Annotated[str | None, option("ID", "The id of the alert it answers.")] = None,
    until: Annotated[str | None, option("T", "When a shelf ends: a time, 8h, or now.")] = None,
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
            raise UserError(problem.replace("`until`", "--until")) from None

    answers = zip(events, send_events(events, settings), strict=True)
    problems = [f"{given['kind']} of {name!r}: {why}" for (name, given), why in answers if why]
    if len(events) > 1:
        print(*problems[:_MAX_PROBLEMS_SHOWN], sep="\n", end="\n" * bool(problems), file=sys.stderr)
    if problems:
        many = f"{len(problems)} of {len(events)} events were not confirmed"
        raise UserError(many if len(events) > 1 else problems[0])
    print(f"The gateway confirmed {len(events)} event{'s' * (len(events) != 1)}.")
