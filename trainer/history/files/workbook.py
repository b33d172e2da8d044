"""A workbook's sheets as rows of text, so that they are read as any other table is."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from edge.core.errors import UserError
from trainer.history.spelling.column_names import fold


def read_sheets(path: Path, wanted: str | None) -> Iterator[tuple[str, list[list[str]]]]:
    """The sheet that is wanted, or else every visible one."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                if wanted or sheet.visible == SheetVisibleEnum.Visible
                if not wanted or fold(sheet.name) == fold(wanted)
            ]
            if not names:
                raise UserError(
                    f"{path} has no sheet {wanted!r}; it has {', '.join(book.sheet_names)}"
                )
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                # A cell merged down a column, such as a machine's name, is said of each row.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
                yield name, rows
    except (CalamineError, OSError) as error:
        raise UserError(
            f"cannot read {path} as a workbook ({error}); it may be empty, damaged or locked "
            "with a password, so save it again; if it is text, name it .csv"
        ) from None


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
