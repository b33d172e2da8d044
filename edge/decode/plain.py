"""A batch's plain readings. Which message each came in is worked out only for a refusal."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from edge.decode.schema_inference import parse_flat
from edge.decode.typed_records import Record, Row
from edge.mqtt.inbox import Withheld


@dataclass
class Plain:
    topics: Sequence[bytes] = ()
    payloads: Sequence[bytes | Withheld] = ()
    machines: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    sizes: dict[int, int] = field(default_factory=dict)  # of each message that may not be one row

    def __post_init__(self) -> None:
        payloads = self.payloads
        self._reparsed = cache(lambda message: parse_flat(payloads[message]))

    def message(self, machine: str, row: object) -> int | None:
        """The one that brought this row, or else the machine's last."""
        place = self._place_of_row.get(id(row), self._last_of_machine.get(machine))
        return None if place is None else self._messages[place]

    def as_sent(self, record: Record) -> Any:
        """A record does not know the order of its fields, nor null from absent."""
        place = self._place_of_row[id(record)]
        message = self._messages[place]
        sent = self._reparsed(message)
        return sent[place - bisect_left(self._messages, message)] if type(sent) is list else sent

    @cached_property
    def _messages(self) -> list[int]:
        return [n for n in range(len(self.topics)) for _ in range(self.sizes.get(n, 1))]

    @cached_property
    def _place_of_row(self) -> dict[int, int]:
        return {id(row): place for place, row in enumerate(self.rows)}

    @cached_property
    def _last_of_machine(self) -> dict[str, int]:
        return {machine: place for place, machine in enumerate(self.machines)}
