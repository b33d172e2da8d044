"""Parses plain payloads into records made for the usual fields, which cost far less than dicts."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import compress, repeat
from operator import iadd, not_
from typing import Any, ClassVar

import msgspec
import numpy as np
from msgspec.structs import astuple

from edge.decode.documents import parse_each

Fields = dict[str, Any]

_Scalar = float | str | bool | None
_Flat = dict[str, _Scalar]
parse_flat: Callable[[Any], Any] = msgspec.json.Decoder(_Flat | list[_Flat]).decode
_MAX_FIELDS = 128
_SAMPLE = 128  # messages that show which fields are usual
_RESAMPLE_AFTER = 16_384


class Record(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A flat object. A field that was absent is None."""

    places: ClassVar[dict[str, int]]  # of its fields, by their names in JSON


Row = Fields | Record


class Parser:
    def __init__(self, max_fields: int) -> None:
        self._max_fields = min(max_fields, _MAX_FIELDS)
        self._parse, self._until_sample = parse_flat, 0

    def parse(self, payloads: Sequence[Any]) -> list[Row | list[Row] | None]:
        """Per payload, a flat object or an array of them. None for anything else."""
        if self._until_sample <= 0 and len(payloads) >= _SAMPLE:
            self._until_sample = _RESAMPLE_AFTER
            self._learn(payloads[:: len(payloads) // _SAMPLE | 1])
        self._until_sample -= len(payloads)
        parsed, failed = parse_each(self._parse, payloads)
        if failed and self._parse is not parse_flat:
            again, _ = parse_each(parse_flat, [payloads[place] for place in failed])
            for place, row in zip(failed, again, strict=True):
                parsed[place] = row
        return parsed

    def _learn(self, sample: Sequence[Any]) -> None:
        names: set[str] = set()
        for found in filter(None, parse_each(parse_flat, sample)[0]):
            names.update(*found if type(found) is list else [found])
        self._parse = parse_flat
        if 0 < len(names) <= self._max_fields:
            self._parse = _parser_of(tuple(sorted(names)))


class Table:
    """Rows by column, whether they are dicts, records of one kind, or both."""

    def __init__(self, rows: Sequence[Any]) -> None:
        kinds = set(map(type, rows))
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
        """None where a row lacks it."""
        place = self._place.get(name)
        cells = [None] * self._records if place is None else self._cells[place :: len(self._place)]
        cells.extend(map(dict.get, self._dicts, repeat(name)))
        return list(map(cells.__getitem__, self._order)) if self._order else cells


@lru_cache(maxsize=8)
def _parser_of(names: tuple[str, ...]) -> Callable[[Any], Any]:
    # msgspec takes no name that JSON must escape. A payload that has one becomes a dict.
    plain = [name for name in names if name.isprintable() and not {'"', "\\"} & set(name)]
    fields = {f"field{number}": name for number, name in enumerate(plain)}
    record: Any = msgspec.defstruct(
        "Usual",
        [(field, _Scalar, None) for field in fields],
        bases=(Record,),
        rename=fields,
        namespace={"places": {name: place for place, name in enumerate(plain)}},
    )
    return msgspec.json.Decoder(record | list[record]).decode
