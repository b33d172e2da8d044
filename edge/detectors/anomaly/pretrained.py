"""Normals in a model file: which notes go into it, and lending them to the machines it knows."""

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.detectors.anomaly import state_layout as at
from edge.detectors.batch import Batch
from edge.detectors.channels import EMPTY
from edge.model.inference import NormalModel

_LENT = 2  # as LEARNED


def kept(tables: at.Tables) -> tuple[Floats, Floats]:
    """The fitted signals and conditions, as a model file holds them."""
    of_signals, of_conditions = _fields(tables)
    return tables.signals[..., of_signals], tables.conditions[..., of_conditions]


def lend(model: NormalModel, batch: Batch, tables: at.Tables) -> None:
    """Works once for each life, and again if it gains a signal. One that began with a repair or an
    order to learn again, later than the model's data did, is left to learn."""
    lives, segments = tables.lives, batch.segments
    slots = (batch.signal != EMPTY).sum(axis=1) + 1
    changed = (lives[:, at.LOADED] != slots)[segments.keys]
    for row, life in zip(segments.starts[changed], segments.keys[changed], strict=True):
        number = model.machines.get(batch.machines[batch.rows.machine[row]])
        if number is None:
            continue
        fields = lives[life]
        same_life = (
            not batch.rows.clock_epoch[row] and batch.began[life] <= model.manifest.since[number]
        )
        if same_life and not fields[at.LOADED]:
            fields[[at.AGE, at.LEARNED]] = 1, _LENT
        if fields[at.LEARNED] == _LENT:
            _copy(model, number, batch.signals_of(row), tables, life)
    lives[segments.keys, at.LOADED] = np.broadcast_to(slots, len(lives))[segments.keys]


def _copy(model: NormalModel, number: int, names: list[str], tables: at.Tables, life: int) -> None:
    of_signals, of_conditions = _fields(tables)
    tables.conditions[life][:, of_conditions] = model.conditions[number]
    known, slots = model.manifest.signals, {name: slot for slot, name in enumerate(names)}
    for name, normal in zip(known, model.signals[number], strict=True):
        if name in slots:
            notes = tables.signals[life, slots[name]]
            notes[of_signals] = normal
            partner = known[int(notes[at.PARTNER]) % len(known)]
            notes[at.PARTNER] = slots.get(partner, 0)
            notes[at.CORRELATION] *= partner in slots


def _fields(tables: at.Tables) -> tuple[Ints, Ints]:
    signal, condition = np.arange(tables.signals.shape[2]), np.arange(tables.conditions.shape[2])
    return (
        np.append(signal[at.FITTED], signal[at.SLOPES]),
        np.append([at.USUAL, at.NEEDED, at.MIDDLE, at.PER_REACH], condition[at.PRECISION]),
    )
