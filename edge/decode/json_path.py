"""Follows paths through a whole batch of JSON documents at once, a column at a time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, compress, count, repeat
from operator import eq, is_not
from types import NoneType
from typing import Any

import numpy as np

from edge.core.arrays import Flags, Ints
from edge.core.patterns import Each, Path, Template
from edge.decode.dictionary_column import Column
from edge.decode.typed_records import TypedRecord

NESTED = "{...}"  # stands in for an object or array where a single value was wanted

_SCALARS = frozenset({str, int, float, bool})
_OBJECTS = frozenset({dict})


class Items:
    """The nodes that a path leads to. Each knows its message, and what was captured on the way."""

    def __init__(self, nodes: list[Any], message: Ints, captures: dict[str, Column]) -> None:
        self.nodes, self.message, self.captures = nodes, message, captures
        self._outer: tuple[Items, Ints] | None = None
        self._found: dict[tuple[Any, ...], tuple[list[Any], set[type]]] = {}

    def each(self, item_path: Path) -> Items:
        """The items that a source's `each` path leads to from these."""
        items, keys = self, list[str]()
        for step in item_path.steps:
            if isinstance(step, Each):
                items, keys = items._through(items._follow(tuple(keys))[0], step.capture), []
            else:
                keys.append(step)
        if keys:
            nodes = items._follow(tuple(keys))[0]
            items = items._inner([[] if node is None else [node] for node in nodes])
        return items

    @property
    def parent(self) -> Ints:
        """A number that items share if one object or array encloses them."""
        return self._outer[1] if self._outer else np.arange(len(self.nodes))

    def meet(self, conditions: Mapping[Path, object]) -> Flags:
        """Which items have, at any of these paths, the value given for it."""
        met = np.zeros(len(self.nodes), bool)
        for path, value in conditions.items():
            column, kinds = self._look_up(path)
            if kinds - {NoneType}:
                met |= column.map(partial(eq, value)).array(bool)
        return met

    def field(
        self, choices: Sequence[Path | Template], objects: bool = False, arrays: bool = False
    ) -> Column:
        """Each item's first choice that is present: a scalar, or with `objects` a dict. With
        `arrays`, a list passes as well."""
        wanted = _OBJECTS if objects else _SCALARS | {list} if arrays else _SCALARS
        found, lacking = Column.constant(None, len(self.nodes)), np.ones(len(self.nodes), bool)
        for choice in choices:
            column, kinds = self._look_up(choice)
            if kinds <= {NoneType}:
                continue
            if kinds <= wanted and lacking.all():
                return column
            usable = column.map(lambda cell: type(cell) in wanted)
            other = None if objects else NESTED
            cells = [
                cell if fits else other if cell else None
                for cell, fits in zip(column.cells, usable.cells, strict=True)
            ]
            taken = lacking & np.array([cell is not None for cell in cells], bool)[column.at]
            at = np.where(taken, column.at + len(found.cells), found.at)
            found, lacking = Column(found.cells + cells, at), lacking & ~usable.array(bool)
            if not lacking.any():
                break
        return found

    def labels(self, choices: Sequence[Path | Template]) -> Column:
        """As `field`, but stores each distinct value once: for ids, names and stamps."""
        match choices:
            case [Path(up=0, steps=(str(key),)), *others]:
                with suppress(TypeError):  # the usual case needs no look at each cell's type
                    column = Column.numbered(_members(*self._follow(()), key))
                    if None not in column.cells or not others:
                        return column
        return self.field(choices).used().distinct()

    def _look_up(self, choice: Path | Template) -> tuple[Column, set[type]]:
        nothing = Column([], self.message), {NoneType}
        if isinstance(choice, Template):
            if not self.captures.keys() >= set(choice.names):
                return nothing
            column = _fill(choice, [self.captures[name] for name in choice.names])
            return column, set(map(type, column.cells))
        if not choice.up:
            cells, kinds = self._follow(choice.steps)
            return nothing if kinds <= {NoneType} else (Column.of(cells), kinds)
        if not self._outer:
            return nothing
        outer, at = self._outer
        column, kinds = outer._look_up(Path(choice.up - 1, choice.steps))
        return nothing if kinds <= {NoneType} else (column.take(at), kinds)

    def _follow(self, keys: tuple[Any, ...]) -> tuple[list[Any], set[type]]:
        if keys not in self._found:
            nodes, kinds = self._follow(keys[:-1]) if keys else (self.nodes, set())
            if keys:
                if kinds <= _SCALARS | {NoneType} or (len(keys) == 1 and self._none_has(keys[0])):
                    return self._nulls, {NoneType}
                nodes = _members(nodes, kinds, keys[-1])
            self._found[keys] = nodes, set(map(type, nodes))
        return self._found[keys]

    def _none_has(self, key: str) -> bool:
        """A preset lists many spellings, and one pass rules out all that a plant does not use."""
        kinds = self._follow(())[1]
        if kinds == _OBJECTS:
            return key not in self.nodes[0] and key not in self._keys
        return all(issubclass(kind, TypedRecord) and key not in kind.places for kind in kinds)

    @cached_property
    def _nulls(self) -> list[Any]:
        return [None] * len(self.nodes)

    @cached_property
    def _keys(self) -> set[str]:
        return set().union(*self.nodes)

    def _through(self, nodes: list[Any], capture: str | None) -> Items:
        if not capture:
            return self._inner([n if type(n) is list else _values(n) for n in nodes])
        objects = [node if type(node) is dict else {} for node in nodes]
        inner = self._inner(list(map(dict.values, objects)))
        inner.captures[capture] = Column.numbered(chain.from_iterable(objects))
        return inner

    def _inner(self, groups: list[Any]) -> Items:
        sizes = np.fromiter(map(len, groups), np.int64, len(groups))
        at = np.repeat(np.arange(len(groups)), sizes)
        captures = {name: column.take(at) for name, column in self.captures.items()}
        inner = Items(list(chain.from_iterable(groups)), self.message[at], captures)
        inner._outer = self, at
        return inner


def _values(node: Any) -> Any:
    return node.values() if type(node) is dict else ()


def _members(nodes: list[Any], kinds: set[type], key: str) -> list[Any]:
    if kinds == _OBJECTS:
        return list(map(dict.get, nodes, repeat(key)))
    record = next((kind for kind in kinds if issubclass(kind, TypedRecord)), None)
    if not record:
        return [_member(node, key) for node in nodes]
    if key not in record.places:
        cells: list[Any] = [None] * len(nodes)
    else:
        cells = list(map(getattr, nodes, repeat(record.attribute(key)), repeat(None)))
    if len(kinds) > 1:
        for place in compress(count(), map(is_not, map(type, nodes), repeat(record))):
            cells[place] = _member(nodes[place], key)
    return cells


def _member(node: Any, key: str) -> Any:
    if type(node) is dict:
        return node.get(key)
    if type(node) is list and key.isdecimal() and int(key) < len(node):
        return node[int(key)]
    return None


def _fill(template: Template, parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0].distinct().map(lambda cell: template.fill([cell]))
    # Neighbours mostly share all their parts, so each run of them is looked at once.
    starts = np.asarray(np.diff([part.at for part in parts], prepend=-1).any(axis=0))
    combinations = zip(*(part.take(starts).tolist() for part in parts), strict=True)
    return Column.numbered(combinations).map(template.fill).take(np.cumsum(starts) - 1)
