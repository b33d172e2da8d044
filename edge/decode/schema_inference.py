"""Infers a schema from sample messages, and builds a parser that gives typed records for it."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Required, TypedDict, cast

import msgspec
import numpy as np

from edge.core.patterns import Each, Path, Template
from edge.decode.json_path import Items
from edge.decode.source_rules import TIME
from edge.decode.typed_records import Parse, record_type

_MAX_FIELDS = 128
_Scalar = float | str | bool | None
_Flat = dict[str, _Scalar]
_NOT_EMPTY = msgspec.Meta(min_length=1)

parse_flat: Callable[[Any], Any] = msgspec.json.Decoder(_Flat | list[_Flat]).decode


def plain_parser(max_fields: int, sample: list[Any]) -> Parse | None:
    """A parser for plain payloads: flat objects, and arrays of them."""
    names: set[str] = set()
    for found in filter(None, sample):
        names.update(*found if type(found) is list else [found])
    fits = 0 < len(names) <= min(max_fields, _MAX_FIELDS)
    return _build_plain_parser(frozenset(names)) if fits else None


def items_parser(
    item_path: Path, fields: Sequence[Path | Template], sample: list[Any]
) -> Parse | None:
    """A parser for documents where `item_path` leads to objects. Outside them it keeps `fields`."""
    # A payload that is an array holds documents, and the path starts within each.
    steps = item_path.steps
    if not steps or steps[0] == Each(None) or not isinstance(steps[-1], Each):
        return None
    items = Items(sample, np.arange(len(sample)), {}).each(item_path).nodes
    if set(map(type, items)) != {dict}:
        return None
    names, always = frozenset().union(*items), frozenset(items[0]).intersection(*items)
    if not always or len(names) > _MAX_FIELDS:  # a record must not stand for an empty object
        return None
    keys = (step for field in fields if isinstance(field, Path) for step in field.steps)
    wanted = frozenset(key for key in keys if isinstance(key, str))
    return _build_items_parser(item_path, wanted, names, always)


@lru_cache(maxsize=8)
def _build_plain_parser(names: frozenset[str]) -> Parse:
    record = record_type(_Scalar, {name: None if name == TIME else math.nan for name in names})
    return msgspec.json.Decoder(record | list[record]).decode  # type: ignore[valid-type]


@lru_cache(maxsize=32)
def _build_items_parser(
    item_path: Path, wanted: frozenset[str], names: frozenset[str], always: frozenset[str]
) -> Parse | None:
    # Nothing on the way may be absent or empty, so no other path is ever left such a document.
    shape: Any = record_type(Any, dict.fromkeys(names) | dict.fromkeys(always, msgspec.NODEFAULT))
    if not always <= shape.places.keys():
        return None
    for step in reversed(item_path.steps):
        if isinstance(step, Each):
            shape = Annotated[dict[str, shape] if step.capture else list[shape], _NOT_EMPTY]
        else:
            keys = dict.fromkeys(wanted, Any) | {step: Required[shape]}
            shape = cast(Any, TypedDict)("Pruned", keys, total=False)
    return msgspec.json.Decoder(shape).decode
