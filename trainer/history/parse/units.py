"""Reads columns whose cells hold a number with its unit, such as `61.5 °C`."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from edge.core.arrays import Flags, Floats, Ints
from edge.core.values import WHITESPACE, WITH_UNIT
from edge.core.wording import short_list
from trainer.history.files.sql import literal
from trainer.history.files.table import Table
from trainer.history.spelling.unit_names import is_known_unit, ratio

_QUANTITY = f"^[{WHITESPACE}]*{WITH_UNIT}[{WHITESPACE}]*$"
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_MULTIPLIERS = {"k", "K", "M", "Mil", "Bil"}  # as in 950, 1.2 K
_QUICK_ENDINGS = 4
_SPACES = " \xa0\u202f"

log = logging.getLogger("forewarn")


def split_units(table: Table, columns: Iterable[str]) -> None:
    """Leaves the numbers in each such column, and its units for `Table.cell_units`."""
    parts = {}
    for column in table.with_letters(columns):
        if endings := _endings(table.sample(column)):
            cell = table.written(column)
            number, unit = "CASE", "CASE"
            for ending in map(literal, endings[:_QUICK_ENDINGS]):
                rest = f"replace({cell}, {ending}, '')"
                numeric = f"try_cast(replace({rest}, ',', '.') AS DOUBLE) IS NOT NULL"
                fits = f"ends_with({cell}, {ending}) AND {numeric}"
                number += f" WHEN {fits} THEN {rest}"
                unit += f" WHEN {fits} THEN trim({ending}, '{_SPACES}')"
            pattern = literal(_QUANTITY)
            number += rf" ELSE regexp_replace({cell}, {pattern}, '\1') END"
            unit += f" ELSE trim(regexp_extract({cell}, {pattern}, 2), '{_SPACES}') END"
            parts[column] = number, unit
    if parts:
        table.split_cells(parts)


def in_one_unit(
    table: Table, column: str, values: Floats, wanted: Flags, series: Ints | None = None
) -> dict[int, str]:
    """Converts `values` to the commonest unit of each of the `series`, which it returns. A value
    in a unit that is no multiple of that one is left out."""
    if not (found := table.cell_units(column)):
        return {}
    units, unit = found
    series = np.zeros(len(unit), np.int64) if series is None else series
    pair = series * len(units) + unit
    counts = np.bincount(pair[wanted & np.isfinite(values)], minlength=pair.max() + 1)
    seen: dict[int, Counter[str]] = {}
    for code in np.flatnonzero(counts).tolist():
        seen.setdefault(code // len(units), Counter())[units[code % len(units)]] = int(counts[code])
    factors, usual, converted = np.ones(len(counts)), dict[int, str](), set[str]()
    for number, own in seen.items():
        target = own.most_common(1)[0][0]
        # Bare numbers among others with one unit have that unit too.
        other = max(own)
        implied = "" in own and len(own) == 2 and other not in _MULTIPLIERS
        implied &= bool(target) or is_known_unit(other)
        usual[number] = other if implied else target
        for name in own:
            factor = 1 if implied else ratio(name, target)
            factors[number * len(units) + units.index(name)] = factor
            converted |= {f"{name} to {target}"} if factor > 0 and factor != 1 else set()
    if converted:
        log.warning("%s has several units; converted %s", column, short_list(sorted(converted)))
    if (factors != 1).any():
        factor_of_row = factors[pair]
        unlike = np.isnan(factor_of_row) & wanted & np.isfinite(values)
        table.omissions.add(unlike, "not in the unit of the others", table.as_typed(column), column)
        values *= factor_of_row
    return usual


def _endings(cells: list[str]) -> list[str]:
    """What follows the numbers, commonest first, if the cells are mostly quantities. Ids such as
    `7A` and remarks such as `2 alarms` are not: their numbers are whole, and the word no unit."""
    found = [match for cell in cells if (match := re.match(_QUANTITY, cell))]
    plain = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)

    def is_quantity(number: str, ending: str) -> bool:
        attached_letter = len(ending) == 1 and ending.isalpha()
        if attached_letter and len({match[2] for match in found}) == 1:
            attached_letter = len({match[1] for match in found}) < 8
        return not number.isdigit() or (is_known_unit(ending.strip()) and not attached_letter)

    quantities = [match[2] for match in found if is_quantity(match[1], match[2])]
    if 2 * (len(quantities) + plain) <= len(cells):
        return []
    return [ending for ending, _ in Counter(quantities).most_common()]
