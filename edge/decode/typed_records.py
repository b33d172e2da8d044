"""Typed records: msgspec structs of the usual fields, which parse far faster than dicts."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import compress, repeat
from operator import iadd, not_
from random import Random
from typing import Any, ClassVar

import msgspec
import numpy as np
from msgspec.structs import astuple

from edge.decode.json_parse import parse_each

Fields = dict[str, Any]
Parse = Callable[[Any], Any]

_SAMPLE = 128  # messages that show which fields are usual
_RESAMPLE_AFTER = 16_384


class TypedRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    places: ClassVar[dict[str, int]]  # each field's position, by its name in JSON

    @classmethod
    def attribute(cls, name: str) -> str:
        return sys.intern(f"field{cls.places[name]}")  # only interned names get cached look-ups


Row = Fields | TypedRecord


def record_type(kind: Any, absent: Mapping[str, Any]) -> Any:
    """`absent` has each field's name, and what it is when absent: NODEFAULT if it never is."""
    # msgspec takes no name that JSON must escape. An object that has one stays a dict.
    usable = sorted(name for name in absent if name.isprintable() and not {'"', "\\"} & set(name))
    fields = {f"field{place}": name for place, name in enumerate(usable)}
    return msgspec.defstruct(
        "Usual",
        [(field, kind, absent[name]) for field, name in fields.items()],
        kw_only=True,
        bases=(TypedRecord,),
        rename=fields,
        namespace={"places": {name: place for place, name in enumerate(usable)}},
    )


class AdaptiveParser:
    """Parses with a schema inferred from a recent sample, and falls back to a general parser."""

    def __init__(self, general: Parse, infer: Callable[[list[Any]], Parse | None]) -> None:
        self._general, self._infer = general, infer
        self._fast: Parse | None = None
        self._until_sample = 0

    def parse(self, payloads: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Returns what `parse_each` would."""
        if self._until_sample <= 0 and len(payloads) >= _SAMPLE:
            self._until_sample = _RESAMPLE_AFTER
            # Not every nth, as machines take turns, and those could all be of one kind.
            sample = Random(0).sample(payloads, _SAMPLE)
            self._fast = self._infer(parse_each(self._general, sample)[0])
            if self._fast and 2 * len(parse_each(self._fast, sample)[1]) > len(sample):
                self._fast = None
        self._until_sample -= len(payloads)
        if not self._fast:
            return parse_each(self._general, payloads)
        parsed, unusual = parse_each(self._fast, payloads)
        again, failed = parse_each(self._general, [payloads[place] for place in unusual])
        for place, document in zip(unusual, again, strict=True):
            parsed[place] = document
        return parsed, [unusual[place] for place in failed]


class RowColumns:
    """Reads rows a column at a time, whether they are dicts, records of one kind, or both."""

    def __init__(self, rows: Sequence[Any]) -> None:
        self.rows, kinds = rows, set(map(type, rows))
        self._dicts: Sequence[Any] = rows if dict in kinds else ()
        records: Sequence[Any] = () if dict in kinds else rows
        self._order: list[int] = []  # each row's place among the records and then the dicts
        if len(kinds) > 1:
            is_dict = list(map(isinstance, rows, repeat(dict)))
            self._dicts = list(compress(rows, is_dict))
            records = list(compress(rows, map(not_, is_dict)))
            self._order = np.argsort(np.argsort(is_dict, kind="stable")).tolist()
        self._records = len(records)
        self._place: dict[str, int] = records[0].places if records else {}
        self._cells: list[Any] = reduce(iadd, map(astuple, records), [])
        self.names: set[str] = set(self._place).union(*self._dicts)

    def column(self, name: str) -> list[Any]:
        """A dict that lacks the field gives None, and a record gives its default."""
        place = self._place.get(name)
        cells = [None] * self._records if place is None else self._cells[place :: len(self._place)]
        cells.extend(map(dict.get, self._dicts, repeat(name)))
        return list(map(cells.__getitem__, self._order)) if self._order else cells
