"""Lists and counts as messages and reports word them."""

from collections.abc import Iterable


def short_list(texts: Iterable[str], most: int = 12) -> str:
    """The first few joined by commas, and how many more there are."""
    found = list(texts)
    return ", ".join(found[:most]) + f" and {len(found) - most:,} more" * (len(found) > most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
