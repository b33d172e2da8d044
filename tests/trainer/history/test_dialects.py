"""One table, written in generated dialects. Each is read right, or questioned."""

import csv
import io
import os
import random
from datetime import UTC, datetime, timedelta

import pytest

from edge.core.errors import UserError
from tests.trainer.history.tables import rows

LEVELS = {"temperature": (61, "°C"), "vibration": (2, "mm/s"), "speed": (1000, "rpm")}
STAMPS = "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"
PROPERTIES = [
    lambda n, number: [f"Setting {n}", number(n + 0.5)],
    lambda n, number: [f"Gain {n}", *(number(1.25) for _ in range(4))],
    lambda n, number: [f"Calibrated {n}", "2025-06-01 08:00"],
    lambda n, number: [f"Exported from hall {n}, north; by the night shift"],
    lambda n, number: ["Machine", f"Line {n}"],
    lambda n, number: [],
]


def dialect(rng):
    """The text, and the rows that it holds."""
    separator, mark, stamp = rng.choice(",;\t|"), rng.choice(".,"), rng.choice(STAMPS)
    digits, units = rng.choice([0, 1, 2, 3, 6]), rng.choice(["none", "row", "cells"])
    machines = rng.choice([["plant"], ["P1", "P2"]])
    start = datetime(2026, 3, 14, 8, tzinfo=UTC)
    table = [
        (
            machine,
            start + timedelta(minutes=10 * n),
            *(round(level * rng.uniform(0.8, 1.2), digits) for level, _ in LEVELS.values()),
        )
        for machine in machines
        for n in range(rng.choice([4, 30]))
    ]
    grouping = rng.choice(["", ","])

    def number(value, unit=""):
        text = f"{value:{grouping}.{digits}f}"
        text = text.translate(str.maketrans(".,", ",.")) if mark == "," else text
        return f"{text} {unit}" if unit and units == "cells" else text

    time, keys = rng.choice(["Time", "Zeitpunkt", "Logged"]), slice(len(machines) == 1, None)
    if rng.random() < 0.5:
        lines = [["Asset", time, *LEVELS][keys]]
        lines += [["", "", *(unit for _, unit in LEVELS.values())][keys]] * (units == "row")
        lines += [["", "", "Avg", "Avg", "Avg"][keys]] * (units == "row") * rng.randrange(2)
        for machine, at, *values in table:
            cells = map(number, values, (unit for _, unit in LEVELS.values()), strict=False)
            lines.append([machine, at.strftime(stamp), *cells][keys])
    else:
        titles = rng.choice([("Tag", "Value"), ("Name", "Messwert"), ("What", "How much")])
        lines = [["Asset", time, *titles][keys]] + [
            [machine, at.strftime(stamp), name, number(value, LEVELS[name][1])][keys]
            for machine, at, *values in table
            for name, value in zip(LEVELS, values, strict=True)
        ]
    order = rng.sample(range(len(lines[0])), len(lines[0]))
    lines = [[line[place] for place in order] for line in lines]
    sorts = rng.sample(PROPERTIES, rng.randint(1, 3))
    preamble = [rng.choice(sorts)(n, number) for n in range(rng.choice([0, 2, 15, 120]))]
    out, ending = io.StringIO(), rng.choice(["\n", "\r\n"])
    csv.writer(out, delimiter=separator, lineterminator=ending).writerows(preamble + lines)
    return out.getvalue(), [(m, f"{at:%Y-%m-%dT%H:%M:%SZ}", *values) for m, at, *values in table]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DIALECTS", "40"))))
def test_a_dialect_is_read_right_or_questioned(load, caplog, seed):
    text, table = dialect(random.Random(seed))
    try:
        found = rows(load(text), LEVELS)
    except UserError as error:
        found, said = None, str(error)
    else:
        said = caplog.text
    # Only the decimal mark can be in doubt: nothing tells 1,234 from a thousand and more.
    assert found == table or "--decimal" in said, text[-600:]
