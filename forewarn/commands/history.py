"""The options that say how to read a history, added alike to every command that reads one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edge.core.errors import UserError
from forewarn.commands.options import ConfigFile, Context, names

if TYPE_CHECKING:
    from edge.config.config import Config
    from edge.model.manifest import Manifest
    from trainer.history.files.table import Table
    from trainer.history.history import History, Labels


def _flag(flag: str, text: str, metavar: str = "COL") -> Any:
    return Option(flag, metavar=metavar, help=text)


Encoding = Annotated[str | None, _flag("--encoding", "Such as cp1252; UTF-8 if unset.", "NAME")]
DateOrder = Annotated[str | None, _flag("--date-order", "How to read 03/04/2026.", "dmy|mdy|ymd")]
_CHOICES = {"decimal": ("point", "comma"), "date_order": ("dmy", "mdy", "ymd")}
_PLAIN_FLAGS = (
    *("machine", "time", "machine_name", "tag", "value", "tags", "tag_pattern"),
    *("max_age", "encoding", "sheet", "time_format", *_CHOICES),
)


@dataclass
class HistorySource:
    paths: Annotated[
        list[Path], Argument(metavar="HISTORY", help="Files of readings, or folders of them.")
    ] = ()  # type: ignore[assignment]  # typer wants a list, and a dataclass no mutable default
    machine: Annotated[str | None, _flag("--machine", "Machine ids, by name or position.")] = None
    time: Annotated[str | None, _flag("--time", "Time stamps, DATE,TIME, or a counter.")] = None
    context: Context = ""
    ignore: Annotated[str, _flag("--ignore", "Columns or tags to leave out.", "A,B")] = ""
    events: Annotated[Path | None, _flag("--events", "Labels: machine,time,kind.", "FILE")] = None
    failure_column: Annotated[
        str | None, _flag("--failure-column", "Labels: set where the machine broke.")
    ] = None
    run_to_failure: Annotated[
        bool, Option("--run-to-failure", help="Labels: each machine fails at its last running row.")
    ] = False
    machine_name: Annotated[
        str | None, _flag("--machine-name", "All files are of this one machine.", "NAME")
    ] = None
    tag: Annotated[str | None, _flag("--tag", "A long table's tags.")] = None
    value: Annotated[str | None, _flag("--value", "A long table's values.")] = None
    tags: Annotated[Path | None, _flag("--tags", "A table: tag,machine,signal,unit.", "FILE")] = (
        None
    )
    tag_pattern: Annotated[
        str | None, _flag("--tag-pattern", "Such as '*.{machine}.{signal}'.", "TEXT")
    ] = None
    max_age: Annotated[
        str | None, _flag("--max-age", "How long a value stands in for later rows.", "DURATION")
    ] = None
    missing: Annotated[
        list[str] | None, _flag("--missing", "Numbers that mean no value, such as -200.", "N,M")
    ] = None
    encoding: Encoding = None
    sheet: Annotated[str | None, _flag("--sheet", "The workbook's sheet to read.", "NAME")] = None
    decimal: Annotated[str | None, _flag("--decimal", "The decimal mark.", "point|comma")] = None
    date_order: DateOrder = None
    time_format: Annotated[
        str | None, _flag("--time-format", "As for strptime; or excel, or counter.", "FORMAT")
    ] = None
    config_file: ConfigFile = None

    @cached_property
    def config(self) -> "Config":
        """The config file, with these flags in place of its `[history]` keys."""
        from edge.config.load import load_config

        config = load_config(self.config_file)
        flags = {name: getattr(self, name) for name in _PLAIN_FLAGS}
        flags |= {"context": names(self.context) or config.context, "ignore": names(self.ignore)}
        flags["missing"] = _numbers(",".join(self.missing or ()))
        return with_flags(config, **flags)

    @property
    def labels(self) -> "Labels":
        from trainer.history.history import Labels

        return Labels(self.events, self.failure_column, self.run_to_failure)

    @property
    def files(self) -> list[Path]:
        """Every input, so that no output overwrites one."""
        from trainer.history.files.paths import files_of

        return [*(file for path in self.paths for file in files_of(path)), *self._side_files]

    def table(self) -> "Table":
        """The cells as they are, for rows that have no machine and no clock."""
        from trainer.history.parse.signals import read_all_signals, warn_of_placeholders

        table = self.cells()
        warn_of_placeholders(read_all_signals(table, set(map(table.find, table.settings.ignore))))
        table.omissions.warn()
        return table

    def cells(self) -> "Table":
        from trainer.history.files.table import Table

        if not self.paths:
            raise UserError("name at least one file or folder of readings")
        return Table(self.paths, self.config.history, others=self._side_files)

    def event_list(self) -> "Table | None":
        from trainer.history.event_list import open_events

        return open_events(self.events, self.config) if self.events else None

    def load(self, wall: bool | None = None, model: "Manifest | None" = None) -> "History":
        return self.read(self.cells(), self.event_list(), wall, model)

    def read(
        self,
        table: "Table",
        event_list: "Table | None",
        wall: bool | None = None,
        model: "Manifest | None" = None,
    ) -> "History":
        from trainer.history.load import load_history

        given = table, self.config, self.labels, event_list
        if model:
            return load_history(*given, model.time_base.wall, model.columns, model.features.signals)
        return load_history(*given, wall)

    @property
    def _side_files(self) -> list[Path]:
        return list(filter(None, [self.events, self.config_file, self.config.history.tags]))


def with_flags(config: "Config", **flags: Any) -> "Config":
    """The config with the flags that were given in place of its `[history]` keys."""
    from msgspec.structs import replace

    for name, choices in _CHOICES.items():
        if flags.get(name) not in (None, *choices):
            flag = f"--{name.replace('_', '-')}"
            raise UserError(f"{flag} is {flags[name]!r}; give {' or '.join(choices)}")
    try:
        history = replace(config.history, **{name: flag for name, flag in flags.items() if flag})
    except ValueError as error:
        raise UserError(str(error)) from None
    return replace(config, history=history)


def reads_history(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of HistorySource in place of the command's `source` parameter."""
    shared = inspect.signature(HistorySource).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "source"]

    @wraps(command)
    def run(**given: Any) -> None:
        command(source=HistorySource(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, names(text)))
    except ValueError:
        raise UserError(
            f"--missing is {text!r}; give numbers, such as -200,9999 (words are always missing)"
        ) from None
