import shutil
import subprocess
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from edge.engine.status import MachineStatus
from edge.gateway import scorecard_cache
from edge.web import metrics
from tests.rig.engine import KIND, NOW, Bench
from tests.rig.gateway import Gateway
from tests.rig.payloads import reading
from tests.rig.programs import find, forewarn

LIMIT = '[[alerts.limits]]\nsignal = "temperature"\nhigh = 90'


def test_a_gateway_with_no_model_tells_how_it_and_its_machines_stand(broker, client, tmp_path):
    with Gateway(tmp_path, None, broker.url, config=LIMIT) as gateway:
        assert gateway.metric("lag_seconds") is None
        began = time.time()
        for name, heat in (("cool", 50), ("hot", 99), ("gone", 99)):
            client.publish(f"sensors/{name}", reading(0, time=began - 7200, temperature=heat))
        gateway.await_readings(3)
        gateway.until(lambda: gateway.metric("messages_total") == 3)
        assert gateway.metric("last_message_age_seconds") <= time.time() - began
        assert 7200 <= gateway.metric("lag_seconds") <= 7200 + time.time() - began
        assert 1 <= gateway.metric("latency_seconds_count") <= 3
        assert gateway.metric("state_bytes") >= (gateway.state / "state.sqlite").stat().st_size
        assert 0 < gateway.metric("disk_free_bytes") < shutil.disk_usage(tmp_path).total
        assert gateway.metric("model_info") is gateway.metric("drift_ratio") is None
        assert gateway.metric("machines", status="alert") == 2
        assert gateway.metric("machines", status="learning") == 1

        forewarn("event", "hot", "shelve", "--until", began + 3600, "--broker", broker.url)
        forewarn("event", "gone", "retire", "--broker", broker.url)
        assert gateway.metric("machines") == 2
        assert gateway.metric("alerts_by_state") == gateway.metric("alerts_open") == 1
        named = [s.labels for s in gateway.samples() if s.name.endswith("alert_timestamp_seconds")]
        states = {labels["machine"]: labels["state"] for labels in named}
        assert states == {"hot": "shelved", "gone": "cleared"}
        lint = [find("promtool"), "check", "metrics"]
        subprocess.run(lint, input=gateway.get("/metrics")[1], text=True, check=True)


@pytest.mark.parametrize("large", [False, True])
def test_the_scorecard_is_that_of_now_or_in_a_large_fleet_of_the_last_scrape(large, monkeypatch):
    monkeypatch.setattr(scorecard_cache, "_QUICK", 0 if large else 1000)
    bench = Bench()
    asked = scorecard_cache.ScorecardCache(SimpleNamespace(engine=bench.engine), threading.Lock())
    bench.send(range(30), risk=0.9)
    before = bench.engine.scorecard.totals(KIND)
    assert asked.totals() == {KIND: before}
    bench.report("failure", 30)
    after = bench.engine.scorecard.totals(KIND)
    assert after != before
    assert asked.totals() == {KIND: before if large else after}
    assert asked.totals() == {KIND: after}


def test_a_silent_machine_s_risk_leaves_the_metrics():
    bench = Bench(wall=True, summary_name="@here")

    def risks():
        machines = MachineStatus(bench.engine, np.arange(2))
        fleet = SimpleNamespace(machines=machines, fleet=bench.engine.state.fleet)
        return {sample.labels["machine"] for sample in [*metrics._machines(fleet)][1].samples}

    for second in range(60):
        names = "ab" if second < 10 else "a"
        bench.step([(name, NOW + second, 0.3) for name in names], now=NOW + second, listened_s=1)
        assert second != 9 or risks() == {"a", "b"}
    assert risks() == {"a"}
