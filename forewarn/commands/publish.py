from pathlib import Path
from typing import Annotated

from typer import Option

from edge.core.errors import UserError
from forewarn.commands import options
from forewarn.commands.history import HistorySource, reads_history
from forewarn.commands.options import BrokerUrl, ConfigFile, Seed, Speed


def simulate(
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write readings.csv and events.csv.")
    ] = None,
    broker: BrokerUrl = None,
    machines: Annotated[int, Option("--machines", metavar="N", help="Pumps and motors.")] = 40,
    days: Annotated[float, Option("--days", metavar="D", help="How long the plant runs.")] = 180,
    interval: Annotated[
        str, Option("--interval", metavar="DURATION", help="Time between readings.")
    ] = "10m",
    seed: Seed = 0,
    speed: Speed = "3600",
    config: ConfigFile = None,
) -> None:
    """Run a synthetic plant, into files or onto a broker."""
    from edge.config.load import load_config
    from edge.core.clock import Clock
    from simulator.files import write_plant
    from simulator.plant import Plant
    from simulator.publish import plant_stream, publish

    settings, step = load_config(config, broker), options.duration("--interval", interval)
    if not step.wall:
        raise UserError(f"--interval is {interval}; give it a unit, such as 10m")
    if (out and broker) or not (out or broker or config):
        raise UserError("give one of --out DIR and --broker URL")
    plant = Plant(machines, days, seed, step.amount)
    if out:
        readings, events = write_plant(plant, out)
        print(f"Wrote {readings:,} readings and {events:,} events to {out}.")
    else:
        _tell(*publish(plant_stream(plant), Clock(wall=True), settings, options.speed(speed)))


@reads_history
def replay(source: HistorySource, broker: BrokerUrl = None, speed: Speed = "max") -> None:
    """Publish a recorded history, with its events in order."""
    from edge.config.load import load_config
    from simulator.publish import history_stream, publish

    config, factor = load_config(source.config_file, broker), options.speed(speed)
    history = source.load()
    stream = history_stream(history.readings, history.clock_epochs, history.events, history.clock)
    _tell(*publish(stream, history.clock, config, factor))


def _tell(readings: int, events: int) -> None:
    print(f"Published {readings:,} readings and {events:,} events.")
