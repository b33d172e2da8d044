"""Reads the tables of an HTML page or an XML spreadsheet, which many systems export as `.xls`."""

import html
import re
from collections.abc import Iterator

_OPENS = re.compile(r"\s*<(!doctype|html|head|body|meta|table|style|div|\?xml|!--)", re.IGNORECASE)
_UNSEEN = re.compile(r"<(?:!--.*?(?:-->|\Z)|(script|style)\b.*?(?:</\1>|\Z))", re.I | re.DOTALL)
_ROW = re.compile(r"<(?:tr|(?:ss:)?row)\b[^<>]*>", re.IGNORECASE)
_ROW_END = re.compile(r"</(?:tr|table|(?:ss:)?row)\s*>", re.IGNORECASE)
_CELL = re.compile(r"<(?:t[dh]|(?:ss:)?cell)\b([^<>]*)>", re.IGNORECASE)
_BREAK = re.compile(r"<(?:br|/p|/div)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_PLACING = re.compile(r"\b(colspan|rowspan|mergeacross|mergedown|index)\s*=\s*[\"']?(\d{1,6})")
_PLACING_WORDS = "colspan", "rowspan", "mergeacross", "mergedown", ":index"
_MOST_COLUMNS = 1000  # that one cell may span or skip
_NEXT_CELL = "\x1f"


def is_markup(opening: str) -> bool:
    return bool(_OPENS.match(opening))


def markup_rows(page: str) -> Iterator[list[str]]:
    """The rows of all its tables. A cell merged down a column is said of each row, as in a
    workbook. Patterns do it, as a parser in Python would take many times as long."""
    page = _UNSEEN.sub("", page).replace("\n", " ")
    above: dict[int, tuple[str, int]] = {}  # by column: a merged cell's text, and its last row
    lowered = page.lower()
    placed = any(word in lowered for word in _PLACING_WORDS)
    if not placed:
        # The usual tags go at once, which leaves most rows with none for the patterns to find.
        page = page.replace("</td><td>", _NEXT_CELL).replace("</td></tr>", "</tr>")
        page = page.replace("<tr><td>", f"<tr>{_NEXT_CELL}")
    for number, row in enumerate(_ROW.split(page)[1:]):
        row = _ROW_END.split(row, 1)[0]
        texts = _plain(_CELL.sub(_NEXT_CELL, row) if "<" in row else row).split(_NEXT_CELL)[1:]
        if not placed:
            yield texts
            continue
        cells = {column: text for column, (text, last) in above.items() if last >= number}
        column = 0
        for attributes, text in zip(_CELL.findall(row), texts, strict=False):
            given = {name: int(n) for name, n in _PLACING.findall(attributes.lower())}
            column = max(column, min(given.get("index", 0), _MOST_COLUMNS) - 1)
            while column in cells:
                column += 1
            cells[column] = text
            if down := given.get("mergedown", given.get("rowspan", 1) - 1):
                above[column] = text, number + down
            column += min(given.get("colspan", given.get("mergeacross", 0) + 1), _MOST_COLUMNS)
        yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _plain(text: str) -> str:
    text = _TAG.sub("", _BREAK.sub(" ", text)) if "<" in text else text
    return html.unescape(text).replace("\n", " ")
