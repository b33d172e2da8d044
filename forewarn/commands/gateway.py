"""`serve`, which runs a gateway."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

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
    context: Context = None,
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
