"""The wording that the checks' alerts share."""

from collections.abc import Sequence

_MOST_CLAUSES = 5


def amount(value: float, unit: str | None) -> str:
    return f"{value:.10g} {unit}" if unit else f"{value:.10g}"


def sentence(clauses: Sequence[str]) -> str:
    more = len(clauses) - _MOST_CLAUSES
    return "; ".join([*clauses[:_MOST_CLAUSES], *[f"and {more} more"] * (more > 0)]) + "."
