"""Designs, from a sample, a parser that gives records where the general one gives dicts."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Required, TypedDict, cast

import msgspec
import numpy as np

from edge.core.patterns import Each, Path, Template
from edge.decode.json_path import Items
from edge.decode.to_readings import TIME
from edge.decode.typed_records import Parse, record_type

_MAX_FIELDS = 128
_Scalar = float | str | bool | None
_Flat = dict[str, _Scalar]
_NOT_EMPTY = msgspec.Meta(min_length=1)

parse_flat: Callable[[Any], Any] = msgspec.json.Decoder(_Flat | list[_Flat]).decode


def for_readings(max_fields: int, sample: list[Any]) -> Parse | None:
    """For flat objects, and arrays of them."""
    names: set[str] = set()
    for found in filter(None, sample):
        names.update(*found if type(found) is list else [found])
    fits = 0 < len(names) <= min(max_fields, _MAX_FIELDS)
    return _readings_parser(frozenset(names)) if fits else None


def for_items(route: Path, fields: Sequence[Path | Template], sample: list[Any]) -> Parse | None:
    """For documents in which `route` leads to objects. On the way it keeps what `fields` name."""
    # A payload that is an array holds documents, and the route starts within each.
    if not route.steps or route.steps[0] == Each(None) or not isinstance(route.steps[-1], Each):
        return None
    items = Items(sample, np.arange(len(sample)), {}).each(route).nodes
    if set(map(type, items)) != {dict}:
        return None
    names, always = frozenset().union(*items), frozenset(items[0]).intersection(*items)
    if not always or len(names) > _MAX_FIELDS:  # a record must not stand for an empty object
        return None
    steps = (step for field in fields if isinstance(field, Path) for step in field.steps)
    wanted = frozenset(step for step in steps if isinstance(step, str))
    return _items_parser(route, wanted, names, always)


@lru_cache(maxsize=8)
def _readings_parser(names: frozenset[str]) -> Parse:
    record = record_type(_Scalar, {name: None if name == TIME else math.nan for name in names})
    return msgspec.json.Decoder(record | list[record]).decode  # type: ignore[valid-type]


@lru_cache(maxsize=32)
def _items_parser(
    route: Path, wanted: frozenset[str], names: frozenset[str], always: frozenset[str]
) -> Parse | None:
    # Nothing on the way may be absent or empty, so no other route is ever left such a document.
    shape: Any = record_type(Any, dict.fromkeys(names) | dict.fromkeys(always, msgspec.NODEFAULT))
    if not always <= shape.places.keys():
        return None
    for step in reversed(route.steps):
        if isinstance(step, Each):
            shape = Annotated[dict[str, shape] if step.capture else list[shape], _NOT_EMPTY]
        else:
            keys = dict.fromkeys(wanted, Any) | {step: Required[shape]}
            shape = cast(Any, TypedDict)("Pruned", keys, total=False)
    return msgspec.json.Decoder(shape).decode
