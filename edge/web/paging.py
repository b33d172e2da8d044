"""Long lists, a page at a time."""

from collections.abc import Callable
from typing import Any

from edge.core.arrays import Ints


def paged(
    items: Ints | list[Any], page: int, size: int, rows: Callable[[Any], list[Any]]
) -> dict[str, Any]:
    """A page past the end gives the last: lists shrink while they are looked at."""
    page = min(page, max(len(items) - 1, 0) // size)
    shown = items[page * size : (page + 1) * size]
    return {"rows": rows(shown), "page": page, "size": size, "total": len(items)}
