import csv

from tests.rig.gateway import HAIR_TRIGGER, Gateway, outcomes_of
from tests.rig.payloads import START, reading
from tests.rig.programs import forewarn


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_running_gateway_s_export_grades_as_the_gateway_did(plant, broker, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url) as gateway:
        forewarn("replay", plant.readings, "--events", plant.events, "--broker", broker.url)
        gateway.await_readings(len(table(plant.readings)))
        forewarn("export", "--state", gateway.state, "--out", tmp_path)
        history = tmp_path / "readings.csv", "--events", tmp_path / "events.csv"
        evaluation = forewarn("evaluate", plant.model, *history, "--json").stdout
        assert outcomes_of(evaluation) == gateway.outcomes()
        assert len(table(tmp_path / "alerts.csv")) == gateway.metric("alerts_total") > 0


def test_every_counted_reading_is_there_and_text_stays_text(plant, broker, client, tmp_path):
    with Gateway(tmp_path, plant.model, broker.url, config=HAIR_TRIGGER) as gateway:
        late, held = reading(1), reading(10**5)
        client.publish("sensors/=cmd()", [reading(2, oil=3.5), reading(3), late, held])
        gateway.await_readings(4)
        report = "failure", "--at", START + 20_000, "--note", "@SUM(1)"
        forewarn("event", "=cmd()", *report, "--broker", broker.url)
        gateway.stop()
    forewarn("export", "--state", gateway.state, "--out", tmp_path)
    readings = table(tmp_path / "readings.csv")
    assert [(row["machine"], row["oil"]) for row in readings] == [
        ("'=cmd()", oil) for oil in ("3.5", "", "", "")
    ]
    assert table(tmp_path / "events.csv")[0]["note"] == "'@SUM(1)"
    assert table(tmp_path / "alerts.csv")[0]["outcome"] == "true"
