"""Dates as people write them. SQL cuts each stamp up; the few distinct days are read here."""

import math
import re
from datetime import date

COMMANDS = ("dmy", "mdy", "ymd")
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
_ZONE_HOURS |= {"PST": -8, "PDT": -7}
_EPOCH = date(1970, 1, 1)
_STAMP = re.compile(STAMP)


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
