"""The wording that `limit` and `sensor` alerts share."""

from collections.abc import Sequence

_MAX_CLAUSES = 5
_LARGE = 1e5  # from here on, six digits would round a whole number


def amount(value: float, unit: str | None) -> str:
    number = f"{value:.6g}" if abs(value) < _LARGE else f"{value:.10g}"
    return f"{number} {unit}" if unit else number


def sentence(clauses: Sequence[str]) -> str:
    more = len(clauses) - _MAX_CLAUSES
    return "; ".join([*clauses[:_MAX_CLAUSES], *[f"and {more} more"] * (more > 0)]) + "."
