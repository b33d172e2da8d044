"""Baselines in a model file: which state columns it holds, and loading them back."""

import numpy as np

from edge.core.arrays import Ints
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.layout import LOADED_SLOTS, PHASE, PRETRAINED, Tables
from edge.detectors.batch import Batch
from edge.detectors.channels import EMPTY_SLOT
from edge.model.inference import NormalModel


def model_columns(tables: Tables) -> tuple[Ints, Ints]:
    """The columns of a signal, and of a condition, that a model file holds."""
    signal, condition = np.arange(tables.signals.shape[2]), np.arange(tables.conditions.shape[2])
    scalars = layout.USUAL, layout.REQUIRED, layout.MIDDLE, layout.PER_HALF_RANGE
    of_signal = np.append(signal[layout.BASELINE], signal[layout.SLOPES])
    return of_signal, np.append(scalars, condition[layout.PRECISION])


def load_pretrained(model: NormalModel, batch: Batch, tables: Tables) -> None:
    """Gives a machine that the model knows its baseline: at first sight, and again if it gains a
    signal. One that was repaired, or told to relearn, since its training data began learns live."""
    machines, segments, rows = tables.machines, batch.segments, batch.rows
    slots = (batch.signal != EMPTY_SLOT).sum(axis=1) + 1  # so that 0 is a machine not yet seen
    changed = (machines[:, LOADED_SLOTS] != slots)[segments.keys]
    for row, key in zip(segments.starts[changed], segments.keys[changed], strict=True):
        number = model.machines.get(batch.machines[rows.machine[row]])
        if number is None:
            continue
        valid = not rows.clock_epoch[row] and batch.reset_at[key] <= model.manifest.since[number]
        if valid and not machines[key, LOADED_SLOTS]:
            machines[key, [layout.AGE, PHASE]] = 1, PRETRAINED
        if machines[key, PHASE] == PRETRAINED:
            _copy(model, number, batch.signals_of(row), tables, key)
    machines[segments.keys, LOADED_SLOTS] = np.broadcast_to(slots, len(machines))[segments.keys]


def _copy(model: NormalModel, number: int, names: list[str], tables: Tables, key: int) -> None:
    """The model has its own order of signals, so each, and its partner, is matched by name."""
    of_signal, of_condition = model_columns(tables)
    tables.conditions[key][:, of_condition] = model.conditions[number]
    known, slots = model.manifest.signals, {name: slot for slot, name in enumerate(names)}
    for name, baseline in zip(known, model.signals[number], strict=True):
        if name in slots:
            state = tables.signals[key, slots[name]]
            state[of_signal] = baseline
            partner = known[int(state[layout.PARTNER]) % len(known)]
            state[layout.PARTNER] = slots.get(partner, 0)
            state[layout.CORRELATION] *= partner in slots
