"""Independent rows as numbers: which columns are inputs, and each row's label."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from edge.model.tabular_features import Input
from trainer.fit.feature_fit import moments, quantiles
from trainer.history.files.table import Table

_MOST_CATEGORIES = 50
_FEWEST_FOR_AN_ID = 50
_LABELS = {"": np.nan} | dict.fromkeys(("0", "0.0", "false", "no", "n"), 0.0)
_LABELS |= dict.fromkeys(("1", "1.0", "true", "yes", "y"), 1.0)

log = logging.getLogger("forewarn")


@dataclass(frozen=True, slots=True)
class Cases:
    inputs: list[Input]
    values: Floats  # a row per case and a column per input; NaN where missing
    labels: Floats  # 1, 0, or NaN where the cell is empty
    machine: Ints | None = None
    places: Ints | None = None  # in the table, once rows have been taken from it

    def take(self, rows: Ints) -> Cases:
        machine = None if self.machine is None else self.machine[rows]
        places = rows if self.places is None else self.places[rows]
        return Cases(self.inputs, self.values[rows], self.labels[rows], machine, places)


def read_cases(table: Table, label: str, ignore: Sequence[str], machine: str | None) -> Cases:
    """A machine's column is no input; it only keeps that machine's rows in one fold."""
    label = table.require(label, "--label-column")
    machine = table.require(machine, "--machine") if machine else table.find("machine")
    ignored = [table.require(name, "--ignore") for name in ignore]
    found = {c: _inputs_of(table, c) for c in table.columns if c not in (label, machine, *ignored)}
    inputs = [item for items in found.values() for item in items]
    if not inputs:
        raise UserError(f"{table.name} has no column to learn from, besides the label")
    ignored += [f"{name} (an id, or free text)" for name, items in found.items() if not items]
    roles = {"label": [label], "machine": [machine] if machine else [], "ignored": ignored}
    _log_columns(table, inputs, **roles)
    machines = table.categories(machine)[1] if machine else None
    return Cases(inputs, _values(table, inputs), labels_of(table, label), machines)


def values_for(table: Table, inputs: Sequence[Input]) -> Floats:
    """What a trained model reads of a table."""
    wanted = list(dict.fromkeys(item.column for item in inputs))
    if absent := [name for name in wanted if not table.find(name)]:
        if absent == wanted:
            raise UserError(f"{table.name} has none of the model's columns: {', '.join(wanted)}")
        log.warning("%s lacks the model's %s; scoring without", table.name, ", ".join(absent))
    _log_columns(table, [item for item in inputs if item.column not in absent])
    return _values(table, inputs)


def labels_of(table: Table, column: str) -> Floats:
    texts, codes = table.categories(table.require(column, "--label-column"))
    if odd := [text for text in texts if text.strip().lower() not in _LABELS]:
        raise UserError(
            f"--label-column {column} holds {odd[0]!r:.60}; a label is 1 or 0, true or false, "
            "or yes or no"
        )
    return np.array([_LABELS[text.strip().lower()] for text in texts])[codes]


def _inputs_of(table: Table, column: str) -> list[Input]:
    numbers = table.numbers(column)
    if 2 * np.isfinite(numbers).sum() > table.filled(column):
        if len(numbers) >= _FEWEST_FOR_AN_ID and (np.diff(numbers) == 1).all():
            return []
        # Wide enough for any real value, and no glitch beyond it sets the scale.
        low, high = quantiles(numbers[:, None].clip(-1e30, 1e30), 0.001, 0.999)[:, 0]
        inside = numbers.clip(2 * low - high, 2 * high - low) if high > low else numbers
        return [_input_from(column, None, inside.clip(-1e30, 1e30))]
    texts, codes = table.categories(column)
    counts = np.bincount(codes, minlength=len(texts))
    common = [code for code in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES] if texts[code]]
    if len(texts) > _MOST_CATEGORIES and 2 * counts[common].sum() < table.filled(column):
        return []
    return [_input_from(column, texts[code], 1.0 * (codes == code)) for code in sorted(common)]


def _input_from(column: str, category: str | None, values: Floats) -> Input:
    (mean,), (spread,) = moments(values[None])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return Input(column, category, low, high, float(mean), float(spread) if high > low else 1.0)


def _values(table: Table, inputs: Sequence[Input]) -> Floats:
    values = np.full((len(table), len(inputs)), np.nan)
    for name in dict.fromkeys(item.column for item in inputs):
        places = {item.category: n for n, item in enumerate(inputs) if item.column == name}
        if not (column := table.find(name)):
            continue
        if None in places:
            values[:, places[None]] = table.numbers(column)
            continue
        texts, codes = table.categories(column)
        for category, place in places.items():
            values[:, place] = np.array([t == category if t else np.nan for t in texts])[codes]
    return values


def _log_columns(table: Table, inputs: Sequence[Input], **roles: Collection[str]) -> None:
    numbers = [item.column for item in inputs if item.category is None]
    categories = dict.fromkeys(item.column for item in inputs if item.category is not None)
    log.info("%s independent rows", f"{len(table):,}")
    for role, names in {"numbers": numbers, "categories": categories, **roles}.items():
        if names:
            log.info("  %-11s %s", f"{role}:", ", ".join(names))
