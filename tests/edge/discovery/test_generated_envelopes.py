"""One fleet in generated envelopes: each is read right, or its doubt is put to the user."""

import json
import math
import random
from datetime import UTC, datetime

from edge.config.config import Config
from edge.config.load import load_config
from edge.core.time_base import TimeBase
from edge.discovery.capture import Capture, dry_run
from edge.discovery.discover import discover
from edge.discovery.render import as_text
from tests.rig.sources import NOW, heard, rows_of

START, TICKS, SECRET = int(NOW) - 3600, 6, "hunter2"
FLEETS = [
    ["fan-01", "fan-02", "press-7"],
    ["boiler", "chiller"],
    ["compressor1"],
    ["00:1a:00:01", "00:1a:00:02"],
]
SIGNALS = [["temperature", "vibration"], ["Druck", "Strom", "Drehzahl"], ["AI_1", "AI_2"]]
STAMPS = [
    lambda time: time,
    lambda time: time * 1000,
    lambda time: str(time * 1000),
    lambda time: datetime.fromtimestamp(time, UTC).isoformat(),
]
SPELLINGS = [float, float, str, "{} bar".format, "[{}]".format]
QUALITIES = [
    *(None, ("success", True, False), ("quality", "GOOD", "BAD"), ("q", 192, 0), ("qc", 3, 0)),
    *(("status", 0, 5), ("error", False, True), ("gesund", True, False), ("code", 200, 503)),
]
SHAPES = "wide nested parts envelope array keyed bare senml influx".split()  # noqa: SIM905


class Envelope:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.shape, self.fleet, self.signals = map(rng.choice, (SHAPES, FLEETS, SIGNALS))
        self.topic = rng.choice(["acme/{}", "acme/hall/{}/data", "v1/{}/up"])
        self.machine_key = rng.choice([None, None, None, "deviceName", "addr", "id", "anlage"])
        self.time_key = rng.choice(["time", "ts", "timestamp", "received", "zp", None])
        self.uptime, self.stamp = rng.random() < 0.15, rng.choice(STAMPS)
        self.name_key = rng.choice(["name", "tag", "tagName", "key", "kanal"])
        self.value_key = rng.choice(["value", "v", "val", "data", "x"])
        self.spell, self.quality = rng.choice(SPELLINGS), rng.choice(QUALITIES)
        self.extras = rng.sample(["seq", "fw", "api_key", "wave", "state"], rng.randrange(4))
        self.single = self.shape in ("envelope", "array", "keyed")
        if self.shape in ("bare", "senml", "influx"):
            self.uptime, self.time_key = False, None if self.shape == "bare" else "time"
        if self.shape == "bare":
            self.machine_key = None
        self.truth, self.messages = {}, []
        for tick in range(TICKS):
            for machine in self.fleet:
                self.messages += self._send(machine, tick)

    def _send(self, machine, tick):
        time, rng = START + 10 * tick, self.rng
        values = {name: round(rng.uniform(1, 99), 2) for name in self.signals}
        failed = self.signals[0] if self.single and self.quality and tick == 3 else None
        for name in values.keys() - {failed}:
            dated = self.time_key and not self.uptime
            self.truth.setdefault((machine, name), []).append((dated and time, values[name]))
        topic = self.topic.format("all" if self.machine_key else machine)
        extras = {"seq": tick, "fw": "v2 beta", "api_key": SECRET, "wave": [tick] * 64}
        extras["state"] = "idle" if tick < 4 else "busy"
        head = {key: extras[key] for key in self.extras}
        head |= {self.machine_key: machine} if self.machine_key else {}
        if self.time_key:
            head[self.time_key] = 900 + 10 * tick if self.uptime else self.stamp(time)
        spelt = {name: self.spell(0 if name == failed else values[name]) for name in values}

        def single(name):
            key, good, bad = self.quality or (None,) * 3
            flag = {key: bad if name == failed else good} if key else {}
            return {self.value_key: spelt[name]} | flag

        named = [{self.name_key: name} | single(name) for name in values]
        pack = [{"n": name, "v": value} for name, value in values.items()]
        pack[0] |= {"bn": f"{machine}:", "bt": time}
        fields = ",".join(f"{name}={value}" for name, value in values.items())
        tag = f",{self.machine_key}={machine}" if self.machine_key else ""
        parts = zip(["thermal", "electric", "drive"], spelt.items(), strict=False)
        return {
            "wide": [(topic, head | spelt)],
            "nested": [(topic, head | {"inner": spelt})],
            "parts": [(f"{topic}/{part}", head | dict([pair])) for part, pair in parts],
            "envelope": [(topic, head | item) for item in named],
            "array": [(topic, head | {"list": named})],
            "keyed": [(topic, head | {"io": {name: single(name) for name in values}})],
            "bare": [(f"{topic}/{name}", str(spelt[name]).encode()) for name in values],
            "senml": [(topic, pack)],
            "influx": [(topic, f"m,token={SECRET}{tag} {fields} {time}000".encode())],
        }[self.shape]


def read(messages, config):
    """Each series, as the config reads it. A value that is only held is not a new one."""
    run = dry_run(None, heard(messages), config, TimeBase(True, 86_400, 600))
    found = {}
    for machine, time, values in sorted(rows_of(run.batches), key=lambda row: row[1]):
        for name, value in values.items():
            series = found.setdefault((machine, name.removeprefix("inner.")), [])
            arrival = math.isnan(time) or time >= NOW
            series += [(None if arrival else time, value)]
    return found


def verdict(seed, folder):
    envelope = Envelope(seed)
    report = discover(Capture(heard(envelope.messages)), Config(), None)
    (path := folder / "forewarn.toml").write_text(text := as_text(report))
    assert SECRET not in text + json.dumps(report), seed
    truth = {key: [(t or None, v) for t, v in series] for key, series in envelope.truth.items()}
    if read(envelope.messages, load_config(path)) == truth:
        return "right"
    return "questioned" if "UNSURE" in text or report["unread"]["messages"] else "wrong"


def test_each_envelope_is_read_right_or_questioned(tmp_path):
    verdicts = {seed: verdict(seed, tmp_path) for seed in range(120)}
    assert [seed for seed in verdicts if verdicts[seed] == "wrong"] == []
    # Doubting everything would pass the line above.
    assert list(verdicts.values()).count("right") >= 108
