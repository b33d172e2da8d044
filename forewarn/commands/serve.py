import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from forewarn.commands.options import BrokerUrl, ConfigFile


def serve(
    config: ConfigFile = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="From `train`.")] = None,
    broker: BrokerUrl = None,
    state: Annotated[
        Path | None, Option("--state", metavar="DIR", help="Where state and recording are kept.")
    ] = None,
    listen: Annotated[
        str | None, Option("--listen", metavar="HOST:PORT", help="HTTP; 127.0.0.1:9788 if unset.")
    ] = None,
    scores: Annotated[bool, Option("--scores", help="Publish every reading's result.")] = False,
) -> None:
    """Run the gateway: score live readings, raise alerts, and grade them."""
    from edge.config.load import load_config
    from edge.gateway import serve as gateway

    for handler in logging.getLogger("forewarn").handlers:
        line = "%(asctime)s %(levelname)s %(message)s"
        handler.setFormatter(logging.Formatter(line, "%Y-%m-%dT%H:%M:%S%z"))
    gateway.serve(
        load_config(config, broker, model=model, state=state, listen=listen, scores=scores or None)
    )
