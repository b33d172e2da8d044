from pathlib import Path
from typing import Annotated

from typer import Option

from edge.errors import UserError
from forewarn.commands.history import Source, reads_history
from forewarn.commands.options import Seed, duration


@reads_history
def train(
    source: Source,
    out: Annotated[Path, Option("--out", metavar="MODEL", help="The ONNX file to write.")],
    horizon: Annotated[
        str, Option("--horizon", metavar="H", help="How far ahead to warn: 24h, or 30 counts.")
    ],
    max_life: Annotated[
        str | None, Option("--max-life", metavar="L", help="Cap on remaining life; 4H if unset.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Train a model on a history and its failures."""
    from trainer import train as trainer
    from trainer.output import protect

    settings = trainer.Settings(
        duration("--horizon", horizon), duration("--max-life", max_life) if max_life else None, seed
    )
    if not source.labels:
        raise UserError(
            "say where the failures are: --events, --failure-column or --run-to-failure"
        )
    protect(source.files, out)
    print(trainer.train(source.load(wall=duration("--horizon", horizon).wall), settings, out))
