import csv
import json

import numpy as np
import pytest

from tests.rig.gateway import Gateway, Prometheus, outcomes_of
from tests.rig.programs import forewarn, until


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_gateway_does_what_score_and_evaluate_promise(plant, broker, client, tmp_path):
    history = plant.readings, "--events", plant.events
    forewarn("score", plant.model, *history, "--out", tmp_path / "scores.csv")
    listed = "--alerts", tmp_path / "alerts.csv"
    evaluation = forewarn("evaluate", plant.model, *history, "--json", *listed).stdout
    expected, alert = outcomes_of(evaluation), json.loads(evaluation)["alert"]
    offline, episodes = rows_of(tmp_path / "scores.csv"), rows_of(tmp_path / "alerts.csv")
    assert expected["alert"]["true"] >= 3

    with (
        Gateway(tmp_path, plant.model, broker.url, "--scores") as gateway,
        Prometheus(tmp_path, gateway.address) as prometheus,
    ):
        forewarn("replay", *history, "--broker", broker.url)
        gateway.await_readings(len(offline))
        gateway.until(lambda: gateway.outcomes() == expected)
        assert gateway.metric("time_in_alarm_ratio", kind="failure_risk") == alert["time_in_alarm"]
        for ratio in ("precision", "recall"):
            share = pytest.approx([alert[ratio]])
            query = f'forewarn_{ratio}_ratio{{level="alert",kind="failure_risk"}}'
            until(lambda query=query, share=share: prometheus.query(query) == share, query)
        assert gateway.stop() == 0
        assert "WARNING" not in gateway.log and "ERROR" not in gateway.log

    until(lambda: client.on("forewarn/gateways/+")[-1]["status"] == "offline")
    live = {
        (machine, time): scores
        for batch in client.on("forewarn/scores")
        for machine, time, *scores, _ in zip(*batch.values(), strict=True)
    }
    assert len(live) == len(offline)
    for row in offline:
        scores = [float(row[name]) if row[name] else None for name in ("risk", "remaining_life")]
        assert live[row["machine"], row["time"]] == pytest.approx(scores, abs=1e-4)
    alerts = client.on("forewarn/alerts/+/+")
    assert {"failure_risk", "anomaly"} <= {episode["kind"] for episode in episodes}
    raised = {(a["id"], a["model"]) for a in alerts if a["kind"] == "failure_risk"}
    assert raised == {(e["id"], e["model"]) for e in episodes if e["kind"] == "failure_risk"}
    assert len(raised) == sum(expected["alert"].values()) - alert["missed"]
    for state, time in (("raised", "raised"), ("cleared", "time")):
        published = {(a["id"], a[time]) for a in alerts if a["state"] == state}
        assert published == {(e["id"], e[state]) for e in episodes if e[state]}


def test_it_does_so_too_where_counters_restart(broker, tmp_path):
    rng, lines = np.random.default_rng(0), ["machine,time,heat,flow,broke"]
    for machine in [f"m{n % 4}" for n in range(16)]:
        length = rng.integers(100, 105)
        for count in range(1, length + 1):
            wear, noise = np.exp((count - length) / 20), rng.normal(size=2) / 5
            heat, flow = 10 + 3 * wear + noise[0], 5 - 2 * wear + noise[1]
            lines.append(f"{machine},{count},{heat:.3f},{flow:.3f},{int(count == length)}")
    (tmp_path / "lives.csv").write_text("\n".join(lines))
    history, model = (tmp_path / "lives.csv", "--failure-column", "broke"), tmp_path / "m.onnx"
    forewarn("train", *history, "--horizon", 20, "--hidden", "none", "--out", model)
    expected = outcomes_of(forewarn("evaluate", model, *history, "--json").stdout)
    assert expected["alert"]["true"] == 16

    with Gateway(tmp_path, model, broker.url) as gateway:
        # Sent while it is away, so that all four lives reach it in one batch.
        gateway.stop()
        forewarn("replay", *history, "--broker", broker.url)
        gateway.start().await_readings(len(lines) - 1)
        gateway.until(lambda: gateway.outcomes() == expected)
