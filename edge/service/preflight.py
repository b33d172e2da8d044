"""Finds what would keep a gateway from starting, short of its state folder and its port."""

from collections import Counter

from edge.config.config import Config
from edge.core.clock import Clock
from edge.decode.decoder import Decoder
from edge.mqtt.credentials import load_credentials
from edge.sparkplug.host import Host
from edge.store.model_file import load_pipeline


def check_config(config: Config) -> str:
    """Says what the gateway would do, or raises what `serve` would."""
    pipeline = load_pipeline(config)
    load_credentials(config.broker)
    # A source is set against the model's clock when its decoder is made.
    clock = Clock(pipeline.spec.time_base.wall, config.zone)
    decoder = Decoder(config, clock, lambda *_: 0.0, lambda _: None, Counter())
    hosts = [Host(source, decoder.context) for source in config.sources if source.sparkplug]
    filters = [*config.filters, *(host.pattern.subscription for host in hosts)]
    return (
        f"The config is valid. The gateway {config.name!r} would serve {pipeline}, and "
        f"subscribe to {', '.join(filters)} at {' or '.join(map(str, config.broker.addresses))}."
    )
