"""Whatever befalls a machine's clock, its events, its context or the gateway: one that runs far
outside its normal or its limit is not `ok` for long, and no clock fault clears its alert.

FOREWARN_SEEDS=200 runs more plants than the suite has time for.
"""

import os
import tomllib
from collections import defaultdict
from itertools import groupby

import msgspec
import numpy as np
import pytest

from edge.config.config import Config
from edge.core.events import Event
from edge.core.readings import Readings
from edge.store.durable_engine import DurableEngine
from edge.store.folder import open_for_gateway
from edge.store.model_file import load_pipeline
from tests.rig.engine import NOW, statuses

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
SIGNALS = "load", "speed", "heat", "hum"
MACHINES = 40
# In readings. At one every ten minutes, these are the defaults.
HORIZON, LEARNED, LIVE = 144, 15 * 144, 6 * 144
CONFIG = """
horizon = "{horizon}s"
context = ["load", "speed"]
{running}
[[alerts.limits]]
signal = "heat"
high = 150
"""


class Machine:
    """Its live readings, what it is to report, and when each is to arrive."""

    def __init__(self, name, rng, interval):
        self.name, self.rng, self.interval = name, rng, interval
        self.true_time = NOW + interval * np.arange(-LEARNED, LIVE)
        self.values = rng.normal([50, 1500, 35, 2], [5, 20, 0.5, 0.05], (LEARNED + LIVE, 4))
        self.values[:, 2] += self.values[:, 0] / 2
        self.stamps = self.true_time + rng.choice([0, 0, 0, 2 * HOUR, -5 * HOUR])
        self.arrives = np.arange(-LEARNED, LIVE)
        self.events, self.story = defaultdict(list), []
        self.fault, self.onset = rng.choice(["limit", "anomaly"]), int(rng.integers(HORIZON))
        self.is_repaired = False
        for mishap in rng.choice(MISHAPS, rng.integers(1, 4)):
            start, length = int(rng.integers(2 * HORIZON)), int(rng.choice([1, 2, 5, 40, LIVE]))
            span = slice(LEARNED + start, LEARNED + start + length)
            self.story.append((mishap.__name__, start, length, mishap(self, span)))
        self.values[self.arrives >= self.onset, 2:] += (200, 0) if self.fault == "limit" else (0, 8)

    def __repr__(self):
        return f"{self.name}: {self.fault} from {self.onset}; {self.story}"

    def time_at(self, span):
        return float(self.true_time[span.start])

    def report(self, span, kind, time=None, **fields):
        self.events[span.start - LEARNED].append(Event(self.name, kind, time, **fields))

    def slip(self, span):
        by = self.rng.choice([90, 1500, HOUR, 2 * HOUR, DAY, 30 * DAY, YEAR, 20 * YEAR])
        self.stamps[span] += (by := int(by * self.rng.choice([-1, 1])))
        return by

    def reset(self, span):
        self.stamps[span] += (to := self.rng.choice([1000, 946_684_800])) - self.stamps[span.start]
        return int(to)

    def freeze(self, span):
        self.stamps[span] = self.stamps[span.start]

    def backlog(self, span):
        """Stored, and then sent before the next live reading, or after it."""
        stored = slice(span.start, min(span.stop, span.start + 40))
        self.arrives[stored] = stored.stop - LEARNED + (overtaken := int(self.rng.integers(2)))
        return overtaken

    def repair(self, span):
        """It mends nothing. It may be reported late, or misdated."""
        off = int(self.rng.choice([0, 0, -30 * self.interval, -8 * YEAR, YEAR]))
        kind = str(self.rng.choice(["repair", "failure"]))
        self.report(span, kind, self.time_at(span) + off)
        self.is_repaired |= off > -YEAR
        return kind, off

    def mistyped_end(self, span):
        time, off = self.time_at(span), int(self.rng.choice([10 * DAY, 31 * DAY, YEAR]))
        kind = str(self.rng.choice(["repair", "service"]))
        self.report(span, kind, time, end=time + off)
        self.is_repaired |= kind == "repair" and off < YEAR
        return kind, off

    def service(self, span):
        time = self.time_at(span)
        self.report(span, "service", time, end=time + 6 * self.interval)

    def set_point(self, span):
        self.values[span, 0] += (by := int(self.rng.choice([-30, 40])))
        self.values[span, 2] += by / 2
        return by

    def lost_context(self, span):
        self.values[span, column := int(self.rng.integers(2))] = np.nan
        return SIGNALS[column]


CLOCKS = [Machine.slip, Machine.slip, Machine.reset, Machine.freeze, Machine.backlog]
EVENTS = [Machine.repair, Machine.mistyped_end, Machine.service]
MISHAPS = [*CLOCKS, *EVENTS, Machine.set_point, Machine.lost_context]


def readings_of(machines, first, last):
    """Those that arrive in these turns."""
    parts = []
    for number, machine in enumerate(machines):
        due = np.flatnonzero((machine.arrives >= first) & (machine.arrives <= last))
        due = due[np.argsort(machine.arrives[due], kind="stable")]
        parts.append((np.full(len(due), number), machine.stamps[due], machine.values[due]))
    number, stamps, values = map(np.concatenate, zip(*parts, strict=True))
    return Readings([machine.name for machine in machines], number, stamps, SIGNALS, values)


def run(seed, folder):
    """Returns the machines, each one's status at every turn, and the alerts."""
    rng, interval = np.random.default_rng(seed), (600, 60)[(seed + 1) // 2 % 2]
    running = ('running = "speed > 100"', "")[seed % 2]
    toml = CONFIG.format(horizon=HORIZON * interval, running=running)
    config = msgspec.convert(tomllib.loads(toml), Config)
    machines = [Machine(f"m{n}", rng, interval) for n in range(MACHINES)]
    shown, alerts, turn, pipeline = [], [], 0, load_pipeline(config)
    with open_for_gateway(folder) as db:
        db.execute("PRAGMA synchronous = OFF")
        durable = DurableEngine(db, config.recording, pipeline)
        durable.step(readings_of(machines, -LEARNED, -1), [], NOW - interval)
        durable.commit(NOW, checkpoint=True)
        while turn < LIVE:
            turns = range(turn, turn := min(turn + int(rng.choice([1, 1, 2, 8])), LIVE))
            events = [event for m in machines for t in turns for event in m.events[t]]
            now, state = NOW + turns[-1] * interval, durable.engine.state
            alerts += durable.step(readings_of(machines, turns[0], turns[-1]), events, now).alerts
            durable.commit(now, checkpoint=rng.random() < 0.1)
            status = statuses(durable.engine, slice(MACHINES))
            told = np.any([own.rank[:MACHINES] for own in state.alerts.values()], axis=0)
            shown += [np.where(told, "told", status)] * len(turns)
            if rng.random() < 0.02:
                durable = DurableEngine(db, config.recording, pipeline)
    return machines, np.transpose(shown), alerts


def faults_of(machine, shown, alerts):
    # Stamps may stand still for two hours, and a downtime is taken on trust for four horizons.
    patience = HORIZON + 2 * HOUR / machine.interval
    spells = [(s, len(list(same))) for s, same in groupby(shown[machine.onset :].tolist())]
    for told, same in groupby(spells, lambda spell: spell[0] == "told"):
        same = list(same)
        if not told and sum(n for status, n in same if status != "down") > patience:
            yield f"nobody is told: {spells}"
        if not told and sum(n for status, n in same if status == "down") > 4.5 * HORIZON:
            yield f"it is down while it runs: {spells}"
    for alert in alerts:
        own = alert.machine == machine.name and alert.kind in ("limit", "anomaly")
        if own and alert.state == "cleared" and not machine.is_repaired:
            yield alert.text


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOREWARN_SEEDS", "2"))))
def test_a_machine_that_is_far_out_is_told_of_and_no_clock_clears_its_alert(seed, tmp_path):
    machines, shown, alerts = run(seed, tmp_path)
    faults = [
        f"{machine}: {fault}"
        for machine, own in zip(machines, shown, strict=True)
        for fault in faults_of(machine, own, alerts)
    ]
    assert not faults, "\n".join(faults)
