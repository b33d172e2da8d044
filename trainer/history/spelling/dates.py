"""Dates as people write them, and whether 03/04/2026 is in March or in April.

SQL splits each stamp by these patterns, so only the few distinct days are parsed in Python.
"""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from edge.core.arrays import Floats, Ints
from edge.core.errors import UserError

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_MONTH = f"(?:{'|'.join(_MONTHS)})[A-Z]*"
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?"
_NTH = r"\d\d?(?:ST|ND|RD|TH)?"
_YEAR = r"(?:\d{4}|\d\d)"
_DAY = "|".join(
    [
        *(rf"\d{{4}}{mark}\d\d?{mark}\d\d?" for mark in ("-", "/", r"\. ?")),
        *(rf"\d\d?{mark}\d\d?{mark}{_YEAR}" for mark in ("-", "/", r"\. ?")),
        rf"{_NTH}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
        rf"{_MONTH}[-/. ]+{_NTH}[-/., ]+{_YEAR}",
        rf"\d{{4}}[-/. ]{_MONTH}[-/. ]\d\d?",
        r"\d{4}年\d\d?月\d\d?日",
    ]
)
TIME_OF_DAY = r"(\d\d?)[:.-](\d\d)(?:[:.-](\d\d(?:[.,:]\d+)?))?\s*(?:([AP])\.? ?M\.?)?"
_ZONE = r"[A-Z]{0,4}(?:[-+]\d\d?(?::?\d\d)?)?"
# Both Python and DuckDB read these, on text in capitals.
STAMP = rf"{_WEEKDAY}({_DAY})(?:[T ,_:]+{TIME_OF_DAY}\s*({_ZONE}))?"
COMPACT = (
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:[T _]?([0-2]\d):?([0-5]\d):?([0-5]\d)?(Z?))?"
)

# Only abbreviations with one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6}
_ZONE_HOURS |= {"PST": -8, "PDT": -7, "MEZ": 1, "MESZ": 2, "AEST": 10, "AEDT": 11, "KST": 9}
_OFFSET_IN_TITLE = re.compile(r"(?<![A-Z])(UTC|GMT)(?![A-Z])( ?[-+]\d\d?(:?\d\d)?)?")
_ABBREVIATION = re.compile(r"(?<![A-Za-z])([A-Z]{1,2}[SD]T|[CEW]ET|MES?Z)(?![A-Za-z])")
_EPOCH = date(1970, 1, 1)
_STAMP = re.compile(STAMP)
DAY_S = 86_400.0
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_STRAYS = 0.05  # the share of dates that may be typing mistakes

Cite = Callable[[int], str]  # a row's place and text, for a message

log = logging.getLogger("forewarn")


def looks_dated(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell.upper()))


def day_number(text: str, order: str) -> float:
    """Days since 1970, or NaN. `order` matters only where the text leaves it open."""
    fields = re.findall(r"\d+|[A-Z]{3,}", text)
    if len(fields) != 3:
        return math.nan
    if len(fields[0]) == 4 and fields[0].isdigit():
        order = "ymd"
    elif fields[0].isalpha():
        order = "mdy"
    elif fields[1].isalpha():
        order = "dmy"
    day, month, year = (fields[order.index(letter)] for letter in "dmy")
    try:
        century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        return (date(century + int(year), number, int(day)) - _EPOCH).days
    except ValueError:
        return math.nan


def offset_s(zone: str) -> float:
    """East of UTC; NaN for a zone that is not known."""
    match = re.fullmatch(r"([A-Z]*)(?:([-+])(\d\d?):?(\d\d)?)?", zone)
    if not match or match[1] not in _ZONE_HOURS:
        return math.nan
    if not match[2]:
        return 3600 * _ZONE_HOURS[match[1]]
    return int(f"{match[2]}1") * (3600 * int(match[3]) + 60 * int(match[4] or 0))


def zone_in_title(title: str, configured: tzinfo) -> tzinfo:
    """The zone that a time column's title names, or else the configured one. That also stands if
    it goes by the title's abbreviation, since a file headed CET runs on through the summer."""
    if named := re.search(r"[A-Z][a-z]+(/[A-Z][\w-]+)+", title):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(named[0])
    found = _OFFSET_IN_TITLE.search(title.upper()) or _ABBREVIATION.search(title)
    offset = offset_s(found[0].replace(" ", "")) if found else math.nan
    if not (found and abs(offset) < DAY_S):
        return configured
    seasons = [datetime(2025, month, 1, tzinfo=configured) for month in (1, 7)]
    if found.re is _ABBREVIATION and timedelta(seconds=offset) in map(datetime.utcoffset, seasons):
        return configured
    return timezone(timedelta(seconds=offset), found[0]) if offset else UTC


def unknown_zone(title: str, configured: tzinfo) -> str | None:
    """An abbreviation in the title with several meanings, unless the configured zone settles it."""
    own = {datetime(2025, month, 1, tzinfo=configured).tzname() for month in (1, 7)}
    found = set(_ABBREVIATION.findall(title)) - own - set(_ZONE_HOURS) - {"LAST", "TEST", "POST"}
    return min(found, default=None)


def read_days(
    texts: list[str], codes: Ints, seconds: Floats, parts: Ints, given: str | None, cite: Cite
) -> Floats:
    """Days since 1970 for each row, given its index into `texts`, its time of day and its file.

    Each file's date order is `given`, or else judged from all of its dates.
    """
    days = {order: np.array([day_number(text, order) for text in texts]) for order in DATE_ORDERS}
    open_ = ~np.all([np.isclose(days["dmy"], d, 0, 0, equal_nan=True) for d in days.values()], 0)
    if not open_.any():
        return days["dmy"][codes]
    files = np.split(np.arange(len(codes)), np.flatnonzero(np.diff(parts)) + 1)
    doubtful = [rows[open_[codes[rows]]] for rows in files]
    possible = [
        _possible_orders(days, texts, codes[rows], seconds[rows], given) if len(rows) else ["dmy"]
        for rows in doubtful
    ]
    proven = {o[0] for o, rows in zip(possible, doubtful, strict=True) if len(o) == 1 and len(rows)}
    found, used = days["dmy"][codes], set()
    for orders, rows in zip(possible, doubtful, strict=True):
        if len(orders) > 1 and len(proven) == 1 and proven <= set(orders):
            orders = list(proven)
        if len(orders) != 1:
            of_rows = {order: days[order][codes[rows]] for order in DATE_ORDERS}
            raise UserError(_date_order_error(of_rows, rows, orders, given, cite))
        found[rows] = days[orders[0]][codes[rows]]
        used |= {_WORDS[orders[0]]} if len(rows) else set()
    log.info("dates are read %s; --date-order overrides that", " or ".join(sorted(used)))
    return found


def _possible_orders(
    days: dict[str, Floats], texts: list[str], codes: Ints, seconds: Floats, given: str | None
) -> list[str]:
    seen, counts = np.unique(codes, return_counts=True)
    read = {order: counts[np.isfinite(days[order][seen])].sum() for order in DATE_ORDERS}
    readable = counts[
        np.isfinite(np.stack([days[order][seen] for order in DATE_ORDERS])).any(axis=0)
    ].sum()
    enough = readable - max(_STRAYS * readable, readable > 2)
    if given:
        return [given] if read[given] >= enough else []
    orders = [order for order in DATE_ORDERS if read[order] == max(read.values()) >= enough]
    if "dmy" in orders and "mdy" in orders:
        same = np.array_equal(days["dmy"][seen], days["mdy"][seen], equal_nan=True)
        if same or "." in texts[seen[0]]:  # nobody writes the month first with dots
            orders.remove("mdy")
    if "ymd" in orders and len(orders) > 1:
        # With two-digit years, the wrong end taken for the year scatters days over decades.
        span = {o: np.nanmax(days[o][seen]) - np.nanmin(days[o][seen]) for o in orders}
        as_ymd = span.pop("ymd")
        if as_ymd >= min(span.values()):
            orders.remove("ymd")
        elif as_ymd * 100 < min(span.values()):
            orders = ["ymd"]
    if len(orders) > 1:
        return [o for o in orders if _continuous(days[o][codes] * DAY_S + seconds)] or orders
    return orders


def _continuous(time: Floats) -> bool:
    """Whether readings keep their usual step over most midnights, as in the right date order."""
    stamps = np.unique(time[np.isfinite(time)])
    steps, midnight = np.diff(stamps), np.diff(stamps // DAY_S) > 0
    if not midnight.any() or 2 * midnight.sum() > len(steps):
        return False
    usual = np.median(steps[~midnight])
    return bool((steps[midnight] <= min(3 * usual, DAY_S / 2)).mean() > 0.5)


def _date_order_error(
    days: dict[str, Floats], rows: Ints, orders: list[str], given: str | None, cite: Cite
) -> str:
    """`days` are those of the `rows`, in each date order."""
    dmy, mdy = days["dmy"], days["mdy"]
    if orders:
        return (
            f"{cite(rows[np.argmax(dmy != mdy)])} is ambiguous: it may be "
            f"{' or '.join(_WORDS[order] for order in orders)}, and no other date settles it; "
            f"give {' or '.join(f'--date-order {order}' for order in orders)}"
        )
    if given:
        return (
            f"{cite(rows[np.argmax(np.isnan(days[given]))])} is not "
            f"{_WORDS[given]}; correct --date-order (an event list may have its own date_order "
            "in [history.events])"
        )
    return (
        f"{cite(rows[np.argmax(np.isnan(mdy))])} is day first, but "
        f"{cite(rows[np.argmax(np.isnan(dmy))])} is month first; write all dates one way"
    )
