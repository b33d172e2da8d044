"""Finds which of a sample's fields are the time, the value, its quality and its unit."""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from edge.core.clock import Clock
from edge.core.redaction import names_secret
from edge.core.values import is_good, parse_number
from edge.decode.field_reader import read_text
from edge.discovery import vocabulary as names
from edge.discovery.draft import Draft
from edge.discovery.sample import BARE, Sample, is_number, may_be_signal

EARLIEST_S = 1.2e9  # 2008: any earlier is an uptime, or an unset clock
YEAR_S = 365 * 86_400
_WRITTEN_DATE = re.compile(r"\d{1,4}[-./]\w{1,3}[-./]\d{1,4}[ T,]+\d\d?:\d\d")
_LOOKED_AT = 500
_OPC_CODES = {0, 4, 8, 12, 16, 20, 24, 28, 64, 192, 216}


def find_time(sample: Sample, draft: Draft, clock: Clock, now: float) -> None:
    """The stamp is a field whose values are dates that move on. Its name only breaks ties."""
    ranked, undated = [], dict[str, str]()
    for key, values in sample.present.items():
        values, named = values[:_LOOKED_AT], key in names.STAMP or key in names.TIME_LIKE
        if names_secret(key) or {type(value) for value in values} & {list, bool} or key == BARE:
            continue
        times = clock.parse_all(values).time
        text = type(values[0]) is str and not is_number(values[0])
        middle = float(np.median(np.nan_to_num(times)))
        moves = len(set(values)) > 1
        if not clock.wall:
            fits = key in names.UPTIME and not np.isnan(times).all()
        elif text or named:
            fits = EARLIEST_S < middle < now + 20 * YEAR_S and (not text or ":" in values[0])
        else:
            other = key in names.TOTAL or key in names.VALUE or not may_be_signal(key)
            rising = sum(b >= a for a, b in pairwise(times)) >= len(times) // 2
            fits = not other and rising and now - 5 * YEAR_S < middle < now + YEAR_S
        if fits and (moves or key in names.STAMP or len(sample.rows) < 3 or sample.each):
            rank = moves, len(values), key in names.STAMP, -key.count("^"), named, key == "time"
            ranked.append((rank, key, text))
        if fits:
            draft.passed_over[key] = "a date"
        elif text and (named or key in names.UPTIME or _WRITTEN_DATE.match(values[0])):
            undated[key] = "no date that can be read"
        elif key in names.UPTIME or (named and _counts_up(sample, key)):
            undated[key] = "an uptime or a count"
    draft.passed_over |= undated
    if not ranked:
        if undated:
            draft.keys["time"] = False
            key = next(iter(undated))
            why = f"{key} is {undated[key]}, so readings are timed on arrival"
            if type(sample.present[key][0]) is not str:
                why += ". If it counts cycles, set time to it, and use a model trained on them"
            draft.doubt("time", why)
        elif draft.passed_over:
            draft.doubt("time", f"{next(iter(draft.passed_over))} is a date that never changed")
        return
    (moves, _, usual, _, named, _), key, text = max(ranked)
    del draft.passed_over[key]
    draft.take("time", key, None if usual or named else f"only its values say that {key} is a date")
    others = [other for _, other, _ in sorted(ranked, reverse=True)[1:]]
    # Some of a machine's messages may have the stamp under another name.
    instead = [o for o in others if not any(key in row and o in row for row in sample.rows)]
    if instead:
        draft.keys["time"] = (key, *instead)
        draft.used.update(instead)
        draft.passed_over = {k: why for k, why in draft.passed_over.items() if k not in instead}
    elif others and not usual:
        draft.doubt("time", f"it could also be {' or '.join(others)}")
    if text and clock.parse_all(sample.present[key][:1]).zoneless:
        draft.doubt("timezone", f"the stamps name no zone, and are taken as {clock.zone}")


def _counts_up(sample: Sample, key: str) -> bool:
    """Whether it is a whole number that rises with every message on its topic."""
    by_topic = defaultdict[tuple[str, ...], dict[int, float]](dict)
    for row, message in zip(sample.rows, sample.message, strict=True):
        topic = tuple(row[level] for level in sample.levels if level in row)
        by_topic[topic][message] = parse_number(row.get(key))
    steps = [pair for own in by_topic.values() for pair in pairwise(own.values())]
    return len(steps) > 3 and all(a < b and b.is_integer() for a, b in steps)


def find_value(sample: Sample, draft: Draft) -> str | None:
    """The field that holds each item's one value, unless items are whole readings."""
    if BARE in sample.present:
        return BARE
    own = [key for key in sample.numeric if key[0] != "^" and key not in draft.used]
    signals = [key for key in own if may_be_signal(key) and key not in draft.passed_over]
    measures = [key for key in signals if type(sample.present[key][0]) is not bool] or signals
    if len(measures) == 1 and (measures == signals or sample.each or measures[0] in names.VALUE):
        return None if names.QUANTITY.search(measures[0]) else measures[0]
    values = [key for key in signals if key in names.VALUE]
    named = any(key in names.SIGNAL for key in sample.present)
    rest = [key for key in signals if key not in values and key not in names.METADATA]
    flags = all(type(sample.present[key][0]) is bool for key in rest)
    if values and (named or flags or any(map(names.MAYBE_SIGNAL.__contains__, sample.present))):
        measured = any(map(names.QUANTITY.search, rest)) or (values[0] in ("v", "V") and not flags)
        return None if measured and not named else min(values, key=lambda k: "raw" in k.lower())
    return None


def find_unit(sample: Sample, draft: Draft) -> None:
    for key, values in sample.present.items():
        units = all(type(v) is str and not re.search(r"\d\d|[-_]\d", v) for v in values)
        if key in names.UNIT and units:
            return draft.take("unit", key)
    return None


def find_quality(sample: Sample, draft: Draft, value: str | None) -> None:
    """With no `value`, the quality is of a whole reading, and only a clear name counts."""
    numbers = [read_text(str(cell))[0] for cell in sample.columns[value]] if value else []
    ranked = []
    for key, values in sample.present.items():
        if key in draft.used or any(type(code) is list for code in values):
            continue
        codes = set(values)
        flags, words = all(type(c) is bool for c in codes), not any(map(is_number, codes))
        # A status may be the machine's, and "alarm" is no reason to drop a reading.
        of_reading = not words or all(is_good(c) or names.FAILED.search(c) or not c for c in codes)
        clear = key in names.QUALITY or (key.lstrip("^") == "q" and (flags or words))
        clear = clear or (key.lstrip("^") == "q" and 192 in codes and codes <= _OPC_CODES)
        if clear and (len(codes) <= 8 or words) and "link" not in key.lower():
            if value or flags or words or codes <= _OPC_CODES:
                ranked.append((3, key))
        elif value and (key in names.ERROR or (key in names.MAYBE_QUALITY and of_reading)):
            ranked.append((2, key))
        elif value and (flags or words) and _shows_quality(sample.columns[key], numbers):
            ranked.append((1, key))
        elif not value and (key in names.ERROR or key in names.MAYBE_QUALITY) and len(codes) > 1:
            draft.doubt("quality", f"{key} may mark failed reads; if so, set quality and good")
    if not ranked:
        return
    # One that never changed has said less than one that did.
    rank, key = max(
        ranked, key=lambda r: (len(set(sample.present[r[1]])) > 1, r[0], -r[1].count("^"))
    )
    draft.take("quality", key, f"only its values say that {key} is one" if rank == 1 else None)
    codes = set(sample.present[key])
    if key in names.ERROR:
        draft.keys["good"] = (0, "none", "ok")
    elif (rank == 1 and codes <= {True, False}) or not _usual_codes(codes):
        # A failed read has no value, or 0.
        column = sample.columns[key]
        sound = [c for c, n in zip(column, numbers or column, strict=True) if not _blank(n)]
        tally = Counter(code for code in sound if code is not None) or Counter(sample.present[key])
        good = tally.most_common(1)[0][0]
        draft.keys["good"] = (good,)
        heard = ", ".join(sorted(map(str, codes))[:8])
        draft.doubt("good", f"{key} was {heard}; {good} is taken as good, and any other as bad")


def _usual_codes(codes: set[Any]) -> bool:
    """Whether the default list of good qualities is surely meant."""
    if all(type(code) is bool for code in codes):
        return True
    return 192 in codes or any(
        type(c) is str and c and not c.isdecimal() and is_good(c) for c in codes
    )


def _blank(number: Any) -> bool:
    return type(number) is float and (math.isnan(number) or number == 0)


def _shows_quality(codes: list[Any], numbers: list[float]) -> bool:
    """For flags or words under any name: one is `Good`, or all but one come only with values that
    are 0 or missing. Words must also sound like a verdict, as `stopped` and `pump B` do not."""
    words = {code.lower() for code in codes if type(code) is str and code}
    if "good" in words:
        return True
    sound = {code for code, number in zip(codes, numbers, strict=True) if not _blank(number)}
    verdict = not words or any(is_good(word) or names.FAILED.match(word) for word in words)
    return verdict and len(sound) == 1 < len(set(codes))
