"""Lists, counts and amounts, as alerts, messages and reports word them."""

from collections.abc import Iterable, Sequence

_MAX_CLAUSES = 5
_LARGE = 1e5  # from here on, six digits would round a whole number


def short_list(texts: Iterable[str], most: int = 12) -> str:
    """The first few joined by commas, and how many more there are."""
    found = list(texts)
    return ", ".join(found[:most]) + f" and {len(found) - most:,} more" * (len(found) > most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(value: float, unit: str | None) -> str:
    number = f"{value:.6g}" if abs(value) < _LARGE else f"{value:.10g}"
    return f"{number} {unit}" if unit else number


def sentence(clauses: Sequence[str]) -> str:
    more = len(clauses) - _MAX_CLAUSES
    return "; ".join([*clauses[:_MAX_CLAUSES], *[f"and {more} more"] * (more > 0)]) + "."
