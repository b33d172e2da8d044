"""`import`: puts a history into a stopped gateway's recording, and lets its detectors learn it.

Nothing is scored. So no alert arises that nobody was told of, and the scorecard goes on grading
only what was published. A fault that lasts is raised from the live readings.
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from edge.core.events import REPORTS
from edge.core.machine_index import NO_ROOM
from edge.core.readings import no_readings
from edge.core.rows import OUT_OF_ORDER, Rows
from edge.engine.engine import Engine
from edge.engine.maintenance_events import MaintenanceEvents
from edge.engine.pipeline import Pipeline
from edge.store.blocks import CHUNK_CELLS
from edge.store.durable_engine import DurableEngine
from trainer.history.history import History
from trainer.support.progress import Progress

_CHUNKS_A_CHECKPOINT = 32

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Imported:
    readings: int
    events: int
    left_out: int  # readings from a time that the folder has already


def read_for(pipeline: Pipeline, load: Callable[..., History]) -> History:
    """Reads the history on the gateway's clock; and as its model does, if it has only one."""
    if len(pipeline.models) == 1 and (model := pipeline.models[0]):
        return load(model=model.manifest)
    return load(wall=pipeline.spec.time_base.wall)


def import_history(history: History, durable: DurableEngine) -> Imported:
    """If it is interrupted, running it again goes on where it stopped."""
    state, readings, now = durable.engine.state, history.readings, time.time()
    limit = durable.pipeline.spec.max_machines
    numbers = state.register(readings.names, limit)
    if (numbers == NO_ROOM).any():
        raise UserError(f"the history has more machines than limits.machines ({limit}) allows")
    machine = numbers[readings.machine]
    values = durable.engine.groups.without_placeholders(machine, readings.values)
    rows = Rows(machine, np.zeros_like(machine), readings.time, readings.signals, values)

    clock = state.timeline.clock[machine]
    if history.clock.wall:
        earlier, later = rows.time < _first_recorded(durable)[machine], rows.time > clock
        earlier &= ~later
        order = np.argsort(rows.time, kind="stable")
    else:
        # A count says nothing of which run of the counter it is from.
        earlier, later = np.zeros(len(rows), bool), clock == -np.inf
        order = np.argsort(_share_of_history(readings.machine), kind="stable")

    wanted = {readings.names[n] for n in np.unique(readings.machine[later]).tolist()}
    events = [e for e in history.events if e.kind in REPORTS]
    events = [e for e in events if history.clock.wall or e.machine in wanted]
    step = durable.step(no_readings(), events, now)
    for refusal in filter(None, step.refusals):
        log.warning("an event is left out: %s", refusal)
    for alert in step.alerts:  # a repair may end one that was published; `serve` will say so
        durable.session.queue("", msgspec.json.encode(alert))

    if earlier.any():
        durable.recording.prepend(chunks := list(_chunks(rows, order[earlier[order]])))
        for chunk in chunks:
            _resume_running(durable.engine, chunk)
        durable.engine.dispatcher.rebuild(np.unique(machine[earlier]))
        state.readings += int(earlier.sum())
    progress = Progress("importing", int(later.sum()))
    for number, chunk in enumerate(_chunks(rows, order[later[order]]), 1):
        _learn(durable, chunk, now)
        progress.advance(len(chunk))
        # Not for a counter, where a second run could not tell what the first had done.
        if history.clock.wall and number % _CHUNKS_A_CHECKPOINT == 0:
            durable.save_whole(now)
    durable.save_whole(now)
    taken = int((earlier | later).sum())
    return Imported(taken, step.refusals.count(None), len(rows) - taken)


def _learn(durable: DurableEngine, rows: Rows, now: float) -> None:
    engine = durable.engine
    placed = engine.state.timeline.place(rows, engine.time_base, now, engine.life_start)
    engine.maintenance.restart(placed.restarts)
    _resume_running(engine, placed.rows)
    engine.dispatcher.replay(placed.rows)
    durable.recording.append(placed.rows, {})
    engine.state.readings += len(rows)


def _resume_running(engine: Engine, rows: Rows) -> None:
    """A work order with a mistyped end must not hide the history after it."""
    MaintenanceEvents(engine.dispatcher, engine.lifecycles, engine.maintenance).resume_running(rows)


def _chunks(rows: Rows, order: Ints) -> Iterator[Rows]:
    length = CHUNK_CELLS // max(len(rows.signals), 1) + 1
    for start in range(0, len(order), length):
        yield rows.take(np.sort(order[start : start + length])).by_machine()


def _first_recorded(durable: DurableEngine) -> Floats:
    """Each machine's first stamp in the recording; inf if it has none."""
    first = np.full(len(durable.engine.state.fleet), np.inf)
    unfound = durable.engine.state.timeline.clock[: len(first)] > -np.inf
    for rows in durable.recording:
        rows = rows.where(unfound[rows.machine] & (rows.clock_epoch != OUT_OF_ORDER))
        np.minimum.at(first, rows.machine, rows.time)
        unfound[rows.machine] = False
        if not unfound.any():
            break
    return first


def _share_of_history(machine: Ints) -> Floats:
    """How far through its machine's rows each row is, so that every machine's last come last."""
    counts = np.bincount(machine)
    return (np.arange(len(machine)) - (np.cumsum(counts) - counts)[machine]) / counts[machine]
