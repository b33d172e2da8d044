"""The options that say how to read a history, added alike to every command that reads one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from forewarn.commands.options import ConfigFile

if TYPE_CHECKING:
    from edge.config.config import Config
    from edge.model.manifest import Manifest
    from trainer.history.history import History, Labels
    from trainer.history.table import Table


def _column(flag: str, text: str, metavar: str = "COL") -> Any:
    return Option(flag, metavar=metavar, help=text)


@dataclass
class Source:
    paths: Annotated[list[Path], Argument(metavar="HISTORY...", help="Files of readings.")]
    machine: Annotated[str | None, _column("--machine", "Machine ids, by name or position.")] = None
    time: Annotated[str | None, _column("--time", "Time stamps, or a counter.")] = None
    context: Annotated[str, _column("--context", "Operating conditions, such as load.", "A,B")] = ""
    ignore: Annotated[str, _column("--ignore", "Columns to leave out.", "A,B")] = ""
    events: Annotated[
        Path | None, Option("--events", metavar="FILE", help="Labels: machine,time,kind.")
    ] = None
    failure_column: Annotated[
        str | None, _column("--failure-column", "Labels: set where the machine broke.")
    ] = None
    run_to_failure: Annotated[
        bool, Option("--run-to-failure", help="Labels: each machine fails at its last row.")
    ] = False
    config_file: ConfigFile = None

    @cached_property
    def config(self) -> "Config":
        from edge.config.load import load_config

        return load_config(self.config_file)

    @property
    def labels(self) -> "Labels":
        from trainer.history.history import Labels

        return Labels(self.events, self.failure_column, self.run_to_failure)

    @property
    def files(self) -> list[Path]:
        return [*self.paths, *filter(None, [self.events, self.config_file])]

    def table(self) -> "Table":
        """The cells as they are, for rows that have no machine and no clock."""
        from trainer.history.table import Table

        return Table(self.paths)

    def load(self, wall: bool | None = None, model: "Manifest | None" = None) -> "History":
        from edge.model.manifest import Columns
        from trainer.history.load import load_history

        flags = Columns(self.machine, self.time, _names(self.context), _names(self.ignore))
        history = load_history(
            self.paths,
            flags.over(self.config.history.columns),
            self.labels,
            model.pace.wall if model else wall,
            self.config.zone,
            model.columns if model else Columns(),
        )
        return replace(history, units=self.config.history.units)


def reads_history(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of Source in place of the command's `source` parameter."""
    shared = inspect.signature(Source).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "source"]

    @wraps(command)
    def run(**given: Any) -> None:
        command(source=Source(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())
