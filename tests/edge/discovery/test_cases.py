"""The payloads in tests/cases: through `inspect --broker`, and then a gateway with its config."""

import json
import re
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from edge.config.load import load_config
from edge.discovery.discover import discover_broker
from tests.rig import layouts
from tests.rig.broker import Mosquitto
from tests.rig.gateway import Gateway
from tests.rig.packets import encode, fire
from tests.rig.programs import forewarn, until

FOLDER = Path(__file__).parents[2] / "cases"
CASES = {
    case["file"]: case["right"]
    for case in json.loads((FOLDER / "cases.json").read_text())
    if case["file"].endswith(".jsonl")
}


def publish(broker, name):
    lines = map(json.loads, (FOLDER / name).read_text().splitlines())
    fire(broker.port, encode([(m["topic"].encode(), m["payload"].encode()) for m in lines]))


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    def inspect(name, folder):
        with Mosquitto(folder, "log_type all") as broker, ThreadPoolExecutor() as pool:
            listening = pool.submit(discover_broker, load_config(None, broker.url), 2, None, True)
            until(lambda: "Sending SUBACK" in broker.log)
            publish(broker, name)
            return json.loads(listening.result())

    folders = [tmp_path_factory.mktemp("case") for _ in CASES]
    with ThreadPoolExecutor(len(CASES)) as pool:
        return dict(zip(CASES, pool.map(inspect, CASES, folders), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_inspect_reads_it_right(name, reports):
    report, right = reports[name], CASES[name]
    (source,) = report["sources"]
    assert source["machine_names"] == right["machines"]
    assert (report["readings"], report["signals"]) == (right["readings"], right["signals"])
    if right["start"] == "arrival":
        assert source["fallbacks"]["no_stamp"] == right["readings"]
    else:
        assert (report["start"], report["end"]) == (right["start"], right["end"])


def test_a_gateway_with_the_written_configs_reads_them_the_same(reports, broker, tmp_path):
    config = ""
    for name, report in reports.items():
        # The cases share machines' names, and here they share a gateway.
        renames = ", ".join(
            f'"{machine}" = "{name} {machine}"' for machine in CASES[name]["machines"]
        )
        assert len(tomllib.loads(report["config"])["sources"]) == 1
        config += re.search(r"\[\[sources]].*", report["config"], re.DOTALL)[0]
        config += f"machines = {{ {renames} }}\n"
    with Gateway(tmp_path, None, broker.url, config=config) as gateway:
        for name in CASES:
            publish(broker, name)
        gateway.await_readings(sum(right["readings"] for right in CASES.values()))
        assert gateway.metric("rejected_total") == 0
        assert gateway.metric("fallbacks_total", reason="dropped_field") == 0
    forewarn("export", "--state", gateway.state, "--out", tmp_path / "out")
    history = layouts.history_in(tmp_path / "out" / "readings.csv")
    for name, right in CASES.items():
        rows = [row for row in history if row[0].startswith(name)]
        assert sorted({machine.partition(" ")[2] for machine, *_ in rows}) == right["machines"]
        series = {}
        for *_, values in rows:
            for signal, value in layouts.good(values).items():
                series.setdefault(signal, []).append(value)
        found = {s: {"count": len(v), "min": min(v), "max": max(v)} for s, v in series.items()}
        assert found == right["signals"], name
        if right["start"] != "arrival":
            times = sorted(time for _, time, _ in rows)
            assert (layouts.iso(times[0]), layouts.iso(times[-1])) == (right["start"], right["end"])
