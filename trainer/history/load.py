"""From a table to a History: its readings under the names that the model knows, and its labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge.config.config import Config
from edge.core.arrays import Floats
from edge.core.errors import UserError
from edge.core.events import Event
from edge.core.readings import Readings
from edge.model.manifest import Columns
from trainer.history.files.table import Table
from trainer.history.history import Account, History, Labels
from trainer.history.labels import failure_marks, final_failures, listed_events, marked_failures
from trainer.history.parse.signals import warn_of_placeholders
from trainer.history.reader import Reader
from trainer.history.spelling.column_names import fold
from trainer.support.wording import counted, short_list

_ROLES = (
    *("header", "machine", "time", "tags", "quality"),
    *("signals", "context", "held", "no numbers", "ignored"),
)

log = logging.getLogger("forewarn")


def load_history(
    table: Table,
    config: Config,
    labels: Labels,
    event_list: Table | None = None,
    wall: bool | None = None,
    remembered: Columns = Columns(),  # noqa: B008 (frozen)
    expected: Sequence[str] = (),
) -> History:
    """`wall` is the clock that the caller needs, if any. The last two are a model's."""
    if not len(table):
        table.omissions.warn()
        raise UserError(f"{table.name} has no readings, only a header")
    failure = labels.failure_column and table.find(labels.failure_column)
    reader = Reader(table, labels.failure_column, wall, remembered, expected)
    marks = failure_marks(table, failure, config) if failure else np.zeros(len(table), bool)
    rows, clock = reader.read(config.zone, marks)
    readings, clock_epochs, marks = _tidied(rows.readings, expected), rows.clock_epochs, rows.marks
    extents = dict(zip(readings.signals, reader.extents.values(), strict=True))
    if labels.failure_column and not failure:
        readings, state = _failure_tag(readings, labels.failure_column, table)
        # A tag that never returns to zero marks moments, and must not be held as a state.
        marks = np.abs(state) > 0 if (state == 0).any() else marks
        extents = {name: extents[name] for name in readings.signals}

    events: list[Event] = []
    if event_list is not None:
        events = listed_events(event_list, config, reader.columns(), readings, clock_epochs, clock)
    elif labels.failure_column:
        events = marked_failures(marks, readings, clock_epochs)
    elif labels.run_to_failure:
        events = final_failures(readings, clock_epochs)

    signal = {fold(name): name for name in readings.signals}
    asked = [table.find(name) or name for name in table.settings.context]
    if absent := [name for name in asked if fold(name) not in signal]:
        raise UserError(
            f"--context names {short_list(absent)}, which is not a numeric signal; the signals are "
            f"{short_list(readings.signals, 40)}"
        )
    context = tuple(signal[fold(n)] for n in asked or remembered.context if fold(n) in signal)
    units = reader.units | config.history.units
    units = {signal[fold(name)]: unit for name, unit in units.items() if fold(name) in signal}

    taken = reader.taken | {"context": ", ".join(context)}
    taken["signals"] = short_list((name for name in readings.signals if name not in context), 100)
    roles = {role: taken[role] for role in _ROLES if taken.get(role)}
    log.info("%s of %s", counted(len(readings), "reading"), counted(len(readings.names), "machine"))
    for role, text in roles.items():
        log.info("  %-8s %s", f"{role}:", text)
    account = Account(roles, extents)
    history = History(
        readings, clock_epochs, events, clock, reader.columns(context), units, account
    )
    if restarts := history.restarts:
        log.info("%s of a counter, each the start of a new life", counted(restarts, "restart"))
    for each in (table, event_list):
        account.left_out.extend(() if each is None else each.omissions.warn())
    warn_of_placeholders(extents)
    spellings = Counter(map(fold, readings.names))
    if alike := [name for name in readings.names if spellings[fold(name)] > 1]:
        log.warning(
            "these count as different machines, but differ only in case: %s", short_list(alike)
        )
    return history


def _failure_tag(readings: Readings, name: str, table: Table) -> tuple[Readings, Floats]:
    """In a long table the failures are a tag among the others, and no signal."""
    is_it = np.array([fold(signal) == fold(name) for signal in readings.signals])
    if not is_it.any():
        table.require(name, "--failure-column")
    signals = tuple(signal for signal in readings.signals if fold(signal) != fold(name))
    state = readings.values[:, np.argmax(is_it)]
    return replace(readings, signals=signals, values=readings.values[:, ~is_it]), state


def _tidied(readings: Readings, expected: Sequence[str]) -> Readings:
    """Without machines that have no rows, and with signals spelt as expected."""
    spelling = {fold(name): name for name in expected}
    signals = tuple(spelling.get(fold(name), name) for name in readings.signals)
    present = np.bincount(readings.machine, minlength=len(readings.names)) > 0
    names = [name for name, there in zip(readings.names, present, strict=True) if there]
    machine = readings.machine if present.all() else (np.cumsum(present) - 1)[readings.machine]
    return replace(readings, names=names, machine=machine, signals=signals)
