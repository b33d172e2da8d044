"""Numbers, times and names, as a report writes them."""

import math
import re
from datetime import datetime, tzinfo

from edge.core.clock import Duration
from edge.core.wording import counted
from trainer.history.history import History


def rounded(number: float, scale: float | None = None) -> str:
    """To the second digit of `scale`, such as the number's error; by default, to its own."""
    scale = abs(scale or number)
    places = 1 - math.floor(math.log10(scale)) if scale else 0
    number = round(number, places) + 0.0  # the sum drops the sign of a zero
    text = f"{number:,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """Reads 0% or 100% only when it is exactly that."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{round(100 * share, 1):g}%"


def span(amount: float, wall: bool) -> str:
    if wall:
        return str(Duration(amount, wall))
    return f"{rounded(amount, min(amount, 10))} count{'' if amount == 1 else 's'}"


def rough_span(amount: float, wall: bool) -> str:
    """A measured length of time, such as a lead: 47h, and not 46.6h."""
    text = span(amount, wall)
    return re.sub(r"^\d\d+\.\d", lambda number: f"{float(number[0]):.0f}", text)


def labelled(name: str, unit: str | None) -> str:
    """The name with its unit, unless it has that already, as in `Temp [°C]` or `flow_gpm`."""
    if not unit:
        return name
    pattern = re.escape(unit)
    has_unit = re.search(rf"[(\[]\s*{pattern}\s*[)\]]|[\W_]{pattern}$", name, re.IGNORECASE)
    return name if has_unit else f"{name} ({unit})"


def zone_of(history: History) -> tzinfo:
    return history.named_zone or history.clock.zone


def moment(stamp: float, history: History) -> str:
    if not history.clock.wall:
        return f"{stamp:,.12g}"
    return f"{datetime.fromtimestamp(stamp, zone_of(history)):%Y-%m-%d %H:%M}"


def coverage(history: History) -> list[str]:
    """When the history was recorded, and how much it holds."""
    readings, clock = history.readings, history.clock
    ends = float(readings.time.min()), float(readings.time.max())
    size = f"{counted(len(readings), 'reading')} of {counted(len(readings.names), 'machine')}"
    first, last = (moment(end, history) for end in ends)
    if not clock.wall:
        return [f"{history.columns.time or 'count'} {first} to {last}", size]
    if first.split()[0] != last.split()[0]:
        first, last = first.split()[0], last.split()[0]
    return [f"{first} to {last}", size, f"times in {zone_of(history)}"]
