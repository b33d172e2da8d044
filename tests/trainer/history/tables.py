"""A small history, and histories as plain values to compare."""

import math

CLEAN = """\
machine,time,temperature,speed
007,2026-01-12 23:00:00,61.5,1450
007,2026-01-13 00:00:00,62.25,1460.5
007,2026-01-13 13:30:00,-3,980
fan,2026-01-13 00:00:00,40,2900
"""
SIGNALS = ("temperature", "speed")
ROWS = [
    ("007", "2026-01-12T23:00:00Z", 61.5, 1450),
    ("007", "2026-01-13T00:00:00Z", 62.25, 1460.5),
    ("007", "2026-01-13T13:30:00Z", -3, 980),
    ("fan", "2026-01-13T00:00:00Z", 40, 2900),
]


def rows(history, signals=None):
    readings = history.readings
    spelt = [name.lower() for name in readings.signals]
    values = readings.values[:, [spelt.index(name) for name in signals or spelt]].tolist()
    return [
        (readings.names[machine], time, *(None if math.isnan(cell) else cell for cell in cells))
        for machine, time, cells in zip(readings.machine, times(history), values, strict=True)
    ]


def times(history):
    return history.clock.show_all(history.readings.time)


def left_out(history):
    return [(each.column, each.reason, *each.examples) for each in history.read_summary.left_out]
