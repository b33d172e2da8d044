from typing import Annotated

from typer import Option

from forewarn.commands.options import ConfigFile


def demo(
    seconds: Annotated[
        float, Option("--seconds", metavar="N", min=1, max=3600, help="How long the plant runs.")
    ] = 60,
    config: ConfigFile = None,
) -> None:
    """See it all work, on a simulated plant.

    Trains a model, and starts a broker and the gateway of its own.
    """
    from forewarn.demo.run import run_demo

    run_demo(seconds, config)
