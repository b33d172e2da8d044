"""From no model to a graded one, with nothing but what the gateway itself recorded."""

import csv
import signal

from tests.rig.gateway import Gateway
from tests.rig.programs import forewarn, until


def test_a_plant_with_no_history_earns_a_model(plant, broker, client, tmp_path):
    def count(path):
        return len(path.read_text().splitlines()) - 1

    def raised(kind):
        return [a for a in client.on(f"forewarn/alerts/+/{kind}") if a["state"] == "raised"]

    # One plant's life, cut in two: the second part is what comes after the model is trained.
    for name in ("readings", "events"):
        with (plant.past / f"{name}.csv").open() as file:
            header, *rows = csv.reader(file)
        time = header.index("time")
        for part, keep in (("early", True), ("late", False)):
            with (tmp_path / f"{part}-{name}.csv").open("w") as file:
                kept = [row for row in rows if (row[time] < "2026-03-25") == keep]
                csv.writer(file).writerows([header, *kept])
    to_broker, rule = ("--broker", broker.url), ("--running", "speed > 100")
    context = "--context", "load,speed,ambient"
    early, late = tmp_path / "early-readings.csv", tmp_path / "late-readings.csv"

    with Gateway(tmp_path, None, broker.url, "--learn", "7d", *context, *rule) as gateway:
        forewarn("replay", early, *to_broker)
        gateway.await_readings(count(early))
        assert until(lambda: raised("anomaly"))[0]["reasons"]
        for _ in range(2):
            forewarn("event", "--file", tmp_path / "early-events.csv", *to_broker)
        caught = gateway.outcomes("anomaly")["alert"]
        failures = (tmp_path / "early-events.csv").read_text().count(",failure,")
        assert failures / 3 <= caught["true"] <= count(tmp_path / "early-events.csv")
        assert not raised("failure_risk")

        out, model = tmp_path / "recorded", tmp_path / "model.onnx"
        forewarn("export", "--state", gateway.state, "--out", out)
        assert count(out / "events.csv") == count(tmp_path / "early-events.csv")
        labels = "--events", out / "events.csv", "--horizon", "24h"
        forewarn("train", out / "readings.csv", *labels, *context, *rule, "--out", model)
        gateway.configure('model = "model.onnx"')
        gateway.process.send_signal(signal.SIGHUP)
        gateway.until(lambda: gateway.metric("model_info"))
        assert gateway.outcomes("anomaly")["alert"] == caught

        forewarn("replay", late, "--events", tmp_path / "late-events.csv", *to_broker)
        gateway.await_readings(count(early) + count(late))
        until(lambda: raised("failure_risk"))
        assert gateway.outcomes()["alert"]["true"] >= 5
        assert gateway.metric("recall_ratio", kind="failure_risk", level="alert") >= 0.5
        assert gateway.metric("precision_ratio", kind="failure_risk", level="alert") >= 0.3
