"""`[history]`: how files of readings and events are understood."""

import io
from collections import Counter
from pathlib import Path
from typing import Literal, get_args

import msgspec

from edge.config.section import Section
from edge.core.clock import Duration
from edge.core.patterns import Pattern, Template
from edge.core.values import DecimalMark, GoodQualities

DateOrder = Literal["dmy", "mdy", "ymd"]
ListedKind = Literal["failure", "repair", "inspection", "service", "ignore"]
LISTED_KINDS: tuple[ListedKind, ...] = get_args(ListedKind)


def _check_encoding(name: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except LookupError:
        raise ValueError(f"encoding is {name!r}; use a name such as cp1252 or utf-16") from None


class EventList(Section, frozen=True):
    """`[history.events]`: a maintenance system's names for columns, and its words for kinds."""

    machine: str | None = None
    time: str | None = None
    kind: str | tuple[str, ...] | None = None  # of several, the first with a listed word decides
    id: str | None = None
    end: str | None = None
    fault_found: str | None = None
    note: str | None = None
    alert: str | None = None
    mode: str | None = None
    by: str | None = None

    failure: tuple[str, ...] = ()
    repair: tuple[str, ...] = ()
    inspection: tuple[str, ...] = ()
    service: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    default_kind: ListedKind | None = None

    # Words by column. A row must have one of each `keep` column's, and none of those to `drop`.
    keep: dict[str, str | tuple[str, ...]] = msgspec.field(default_factory=dict)
    drop: dict[str, str | tuple[str, ...]] = msgspec.field(default_factory=dict)

    machines: dict[str, str] = msgspec.field(default_factory=dict)  # by asset id, or its pattern
    machine_file: Path | None = None
    machine_pattern: str | None = None

    # Where the list is not saved as the readings are.
    encoding: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)
        kinds = [getattr(self, kind) for kind in LISTED_KINDS]
        words = [word for kind in kinds for word in {text.strip().casefold() for text in kind}]
        if twice := [word for word, count in Counter(words).items() if count > 1]:
            raise ValueError(f"{twice[0]!r} is listed under two kinds; keep one")
        patterns = {self.machine_pattern: "{machine}"} if self.machine_pattern else {}
        for written, name in (self.machines | patterns).items():
            try:
                if lacking := set(Template.parse(name).names) - Pattern.of_tag(written).names:
                    raise ValueError(f"the id needs {{{min(lacking)}}} in it")
            except ValueError as error:
                raise ValueError(f"cannot map {written!r} to {name!r}; {error}") from None


class HistoryConfig(Section, frozen=True):
    machine: str | None = None
    time: str | None = None
    context: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    machine_name: str | None = None
    units: dict[str, str] = msgspec.field(default_factory=dict)

    tag: str | None = None
    value: str | None = None
    tags: Path | None = None
    tag_pattern: str | None = None
    max_age: str | float | None = None

    good: GoodQualities | None = None  # if unset, the quality column decides between the defaults
    missing: float | tuple[float, ...] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None

    events: EventList = EventList()

    def __post_init__(self) -> None:
        _check_encoding(self.encoding)
        Duration.parse(self.max_age or 0)
        try:
            if self.tag_pattern and "signal" not in Pattern.of_tag(self.tag_pattern).names:
                raise ValueError("it needs {signal}, as in Line1.{machine}.{signal}")
        except ValueError as error:
            raise ValueError(f"the tag pattern is {self.tag_pattern!r}; {error}") from None
