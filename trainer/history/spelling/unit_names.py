"""How units are written: in a column's title, after a number, and with a prefix."""

import math
import re

_LAST_BRACKET = re.compile(r"(?:\[([^\[\]]+)\]|\s\(((?:[^()]|\([^()]*\))+)\))$")
_SET_OFF = re.compile(r"\(([^()]+)\)$|, ([^\s,()]+)(?: \(.*\))?$")
_PREFIXES = {"": 1.0, "n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2}
_PREFIXES |= {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGT", 1)}
_SCALED = {"W", "Wh", "VA", "var", "V", "A", "Ah", "Hz", "Pa", "bar", "m", "s", "g", "l", "L", "N"}
_SCALED |= {"Nm", "J", "B", "Ω", "ohm", "psi"}
_OTHERS = {"rpm", "RPM", "K", "C", "F", "degC", "degF", "deg", "dB", "dBA", "ppm", "min", "h", "t"}
_OTHERS |= {"gpm", "cfm", "ips", "mil", "hp", "m3", "m³", "in", "ft", "kph", "mph", "lx"}
_RATE = re.compile(r"\w{1,5}/(s|min|h)")  # such as U/min


def unit_in_title(title: str) -> str:
    """Its last bracket, as in `Flow (net) [l/s]`. In `Flow(l/s)` or `Heat, °C` it must be a unit
    that we know, as `mean(heat)` has none."""
    unit, bare = (
        "".join(found.groups("")).strip() if (found := pattern.search(title)) else ""
        for pattern in (_LAST_BRACKET, _SET_OFF)
    )
    if unit and ":" not in unit and not (unit[0].isdigit() and "/" not in unit):
        return unit
    return bare if is_known_unit(bare) else ""


def is_known_unit(text: str) -> bool:
    head = text.partition("/")[0]
    return (
        head in _OTHERS
        or bool(_scaled(head) or _RATE.fullmatch(text))
        or text.startswith((*"°%℃℉‰",))
    )


def ratio(unit: str, target: str) -> float:
    """How many of `target` make one `unit`; NaN unless they differ only by a prefix."""
    if unit.replace("μ", "µ") == target.replace("μ", "µ"):
        return 1
    (head, _, per), (target_head, _, target_per) = unit.partition("/"), target.partition("/")
    ours, theirs = _scaled(head), _scaled(target_head)
    alike = ours and theirs and (ours[1], per) == (theirs[1], target_per)
    return ours[0] / theirs[0] if ours and theirs and alike else math.nan


def _scaled(unit: str) -> tuple[float, str] | None:
    for prefix, factor in _PREFIXES.items():
        if unit.startswith(prefix) and unit[len(prefix) :] in _SCALED:
            return factor, unit[len(prefix) :]
    return None
