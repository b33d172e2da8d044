"""A table of text, for the page and the terminal alike."""

from collections.abc import Container, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a cell may have several lines
    prose: Container[str] = ()  # the columns of words; the first always is one
    chosen: int | None = None  # the row that is this model
    title: str = ""
    caption: str = ""

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ("  ".join(map(str.ljust, line, widths, strict=False)) for line in lines)
        return "\n".join(f"  {line}".rstrip() for line in padded)
