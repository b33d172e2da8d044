"""What the page may ask for, and cutting a long list to the page that it asks for."""

from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

import msgspec

from edge.core.arrays import Ints
from edge.core.errors import UserError
from edge.engine.status import STATUSES

PageNumber = Annotated[int, msgspec.Meta(ge=0)]


class Query(msgspec.Struct, frozen=True):
    search: Annotated[str, msgspec.Meta(max_length=200)] = ""
    status: str = ""
    sort: Literal["failure_risk", "anomaly", "name"] = "failure_risk"
    page: PageNumber = 0
    alerts_page: PageNumber = 0
    machine: str = ""
    span: Literal["short", "horizon", "long"] = "long"
    signals_page: PageNumber = 0

    def __post_init__(self) -> None:
        if self.status and self.status not in STATUSES:
            raise ValueError(f"status is {self.status!r:.60}; use one of {', '.join(STATUSES)}")


def parse_query(text: str) -> Query:
    try:
        return msgspec.convert(dict(parse_qsl(text)), Query, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"this address is not understood ({error})") from None


def paged(
    items: Ints | list[Any], page: int, size: int, row: Callable[[Any], Any]
) -> dict[str, Any]:
    """A page past the end gives the last: lists shrink while they are looked at."""
    page = min(page, max(len(items) - 1, 0) // size)
    shown = items[page * size : (page + 1) * size]
    return {"rows": list(map(row, shown)), "page": page, "size": size, "total": len(items)}
