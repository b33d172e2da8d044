"""Whether 03/04/2026 is in March or in April. Each file is judged by all of its dates."""

import logging
from collections.abc import Callable

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError
from trainer.history.parse.dates import COMMANDS, day_number

DAY_S = 86_400.0
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_STRAYS = 0.05  # the share of dates that may be typing mistakes

log = logging.getLogger("forewarn")


def read_days(
    texts: list[str],
    codes: Ints,
    seconds: Floats,
    parts: Ints,
    given: str | None,
    cite: Callable[[int], str],
) -> Floats:
    """Days since 1970 for each row, which has a code into `texts`, a time of day and a part."""
    days = {order: np.array([day_number(text, order) for text in texts]) for order in COMMANDS}
    open_ = ~np.all([np.isclose(days["dmy"], d, 0, 0, equal_nan=True) for d in days.values()], 0)
    if not open_.any():
        return days["dmy"][codes]
    files = np.split(np.arange(len(codes)), np.flatnonzero(np.diff(parts)) + 1)
    doubtful = [rows[open_[codes[rows]]] for rows in files]
    possible = [
        _possible(days, texts, codes[rows], seconds[rows], given) if len(rows) else ["dmy"]
        for rows in doubtful
    ]
    proven = {o[0] for o, rows in zip(possible, doubtful, strict=True) if len(o) == 1 and len(rows)}
    found, used = days["dmy"][codes], set()
    for orders, rows in zip(possible, doubtful, strict=True):
        if len(orders) > 1 and len(proven) == 1 and proven <= set(orders):
            orders = list(proven)
        if len(orders) != 1:
            raise UserError(_complaint(days, codes, rows, orders, given, cite))
        found[rows] = days[orders[0]][codes[rows]]
        used |= {_WORDS[orders[0]]} if len(rows) else set()
    log.info("dates are read %s; --date-order overrides that", " or ".join(sorted(used)))
    return found


def _possible(
    days: dict[str, Floats], texts: list[str], codes: Ints, seconds: Floats, given: str | None
) -> list[str]:
    seen, counts = np.unique(codes, return_counts=True)
    read = {order: counts[np.isfinite(days[order][seen])].sum() for order in COMMANDS}
    readable = counts[np.isfinite([days[order][seen] for order in COMMANDS]).any(axis=0)].sum()
    enough = readable - max(_STRAYS * readable, readable > 2)
    if given:
        return [given] if read[given] >= enough else []
    orders = [order for order in COMMANDS if read[order] == max(read.values()) >= enough]
    if "dmy" in orders and "mdy" in orders:
        same = np.array_equal(days["dmy"][seen], days["mdy"][seen], equal_nan=True)
        if same or "." in texts[seen[0]]:  # nobody writes the month first with dots
            orders.remove("mdy")
    if "ymd" in orders and len(orders) > 1:
        # With two-digit years, the wrong end taken for the year scatters days over decades.
        span = {
            order: np.nanmax(days[order][seen]) - np.nanmin(days[order][seen]) for order in orders
        }
        as_ymd = span.pop("ymd")
        if as_ymd >= min(span.values()):
            orders.remove("ymd")
        elif as_ymd * 100 < min(span.values()):
            orders = ["ymd"]
    if len(orders) > 1:
        return [o for o in orders if _runs_on(days[o][codes] * DAY_S + seconds)] or orders
    return orders


def _runs_on(time: Floats) -> bool:
    """Whether readings taken through the day go on over most midnights at their usual step."""
    stamps = np.unique(time[np.isfinite(time)])
    steps, midnight = np.diff(stamps), np.diff(stamps // DAY_S) > 0
    if not midnight.any() or 2 * midnight.sum() > len(steps):
        return False
    usual = np.median(steps[~midnight])
    return bool((steps[midnight] <= min(3 * usual, DAY_S / 2)).mean() > 0.5)


def _complaint(
    days: dict[str, Floats],
    codes: Ints,
    rows: Ints,
    orders: list[str],
    given: str | None,
    cite: Callable[[int], str],
) -> str:
    dmy, mdy = days["dmy"][codes[rows]], days["mdy"][codes[rows]]
    if orders:
        return (
            f"{cite(rows[np.argmax(dmy != mdy)])} is ambiguous: it may be "
            f"{' or '.join(_WORDS[order] for order in orders)}, and no other date settles it; "
            f"give {' or '.join(f'--date-order {order}' for order in orders)}"
        )
    if given:
        return (
            f"{cite(rows[np.argmax(np.isnan(days[given][codes[rows]]))])} is not "
            f"{_WORDS[given]}; correct --date-order (an event list may have its own date_order "
            "in [history.events])"
        )
    return (
        f"{cite(rows[np.argmax(np.isnan(mdy))])} is day first, but "
        f"{cite(rows[np.argmax(np.isnan(dmy))])} is month first; write all dates one way"
    )
