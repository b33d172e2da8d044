"""`train --running`: the rows of a history that a gateway with that rule would score."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from edge.config.config import Config
from edge.core.errors import UserError
from edge.core.rows import join
from edge.engine.engine import Engine
from edge.engine.groups import Group
from trainer.backtest.replay import pipeline_of, play
from trainer.history.history import History

log = logging.getLogger("forewarn")


def with_rule(history: History, rule: str | None) -> History:
    """So that the model remembers it."""
    return replace(history, columns=msgspec.structs.replace(history.columns, running=rule))


def require_running(rows: int, rule: str | None) -> None:
    if not rows:
        raise UserError(f"no reading is of a running machine by the rule {rule!r}; check --running")


def running_only(history: History, config: Config) -> History:
    # Start-ups last as long as they will by default, or as the config says.
    pipeline = pipeline_of(None, history, msgspec.structs.replace(config, groups=()))
    engine = Engine(
        [Group([], pipeline.groups[-1].horizon, run_rule=pipeline.groups[-1].run_rule)],
        pipeline.spec.time_base,
    )
    steps = play(engine, history, "finding when machines ran")
    rows = join(
        [step.placed.rows.take(np.flatnonzero(step.admitted)[step.working]) for step in steps]
    )
    require_running(len(rows), config.running)
    left_out = len(history.readings) - len(rows)
    log.info("%d readings of stopped, starting or broken machines are left out", left_out)
    rows = rows.by_machine()
    readings = replace(history.readings, machine=rows.machine, time=rows.time, values=rows.values)
    return with_rule(
        replace(history, readings=readings, clock_epochs=rows.clock_epoch), config.running
    )
