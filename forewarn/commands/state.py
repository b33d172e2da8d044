"""The commands that work on a gateway's state folder: `export`."""

from pathlib import Path
from typing import Annotated

from edge.core.errors import UserError
from forewarn.commands.options import ConfigFile, option


def export(
    out: Annotated[Path, option("DIR", "The folder to write to.")],
    state: Annotated[Path | None, option("DIR", "A gateway's state folder.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write what a gateway has recorded.

    The files are readings.csv, events.csv, and alerts.csv with each outcome.
    """
    from edge.config.load import load_config
    from trainer.commands.export import export_state

    folder = load_config(config, state=state).state
    if folder is None:
        raise UserError("give --state: the folder that `serve` names when it starts")
    for name, rows in export_state(folder, out).items():
        print(f"Wrote {rows:,} rows to {out / name}.")
