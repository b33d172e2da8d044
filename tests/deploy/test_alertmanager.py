"""From a reading to an email, through a gateway, Prometheus, Alertmanager and a mail server."""

import csv
import json
import re
import subprocess

from edge.core.topics import escape
from edge.gateway.recent_alerts import LISTED
from tests.rig.broker import Client
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.mail import text_of
from tests.rig.monitoring import monitored
from tests.rig.payloads import START, reading
from tests.rig.programs import find, forewarn, until

NAME = '<b>Süd</b> & "{{ .Status }}"\r\nBcc: x@example.com'
RISK_ALONE = "anomaly = false\nsilent = false\n[sensors]\nenabled = false"


def last_days_of_a_bearing(plant):
    """Its readings, and when it failed."""
    with plant.events.open() as events, plant.readings.open() as readings:
        failures = [event for event in csv.DictReader(events) if event["kind"] == "failure"]
        failure = next(event for event in reversed(failures) if "bearing" in event["note"])
        rows = [row for row in csv.DictReader(readings) if row.pop("machine") == failure["machine"]]
    return [row for row in rows if row["time"] < failure["time"]][-400:], failure["time"]


def named_in(mail):
    return {id for letter in mail.about("") for id in re.findall(r", id (\w+)", text_of(letter))}


def test_a_person_hears_of_a_failing_machine_of_a_dead_gateway_and_of_the_end_of_both(
    plant, broker, client, tmp_path
):
    rows, failed_at = last_days_of_a_bearing(plant)
    topic = f"forewarn/alerts/{escape(NAME)}/failure_risk"
    with (
        Gateway(tmp_path, plant.model, broker.url, config=f"[alerts]\n{RISK_ALONE}") as gateway,
        monitored(tmp_path, gateway) as (prometheus, alertmanager, mail),
    ):
        client.publish(f"sensors/{escape(NAME)}", rows)
        gateway.await_readings(len(rows))
        gateway.until(lambda: gateway.metric("queue_messages", queue="alerts") == 0)
        with Client(broker.port, topic) as subscriber:
            (alert,) = until(lambda: subscriber.on(topic))
        assert alert["state"] == "raised" and "risk of failure" in alert["text"]
        sentence = alert["text"].replace("\r", "")
        letter = until(lambda: mail.about("Süd", sentence))[0]
        assert alert["id"] in text_of(letter)
        assert "What to do: Look at the machine" in text_of(letter)
        assert letter["Subject"].startswith(f"[Forewarn] {alert['severity']}: <b>Süd</b> &")
        assert (letter["To"], letter["Bcc"]) == ("maintenance@example.com", None)
        assert letter.get_body(("html",)) is None

        forewarn("event", NAME, "ack", "--broker", broker.url)
        until(lambda: not alertmanager.alerts("MachineAlert"), "the paging to stop")

        gateway.kill()
        (down,) = until(lambda: alertmanager.alerts("GatewayDown"))
        assert down["instance"] == gateway.address
        letter = until(lambda: mail.about(f"critical: GatewayDown on {gateway.address}"))[0]
        assert letter["To"] == "operations@example.com" and "start it again" in text_of(letter)
        gateway.start()
        until(lambda: mail.about("no longer firing: GatewayDown"))
        assert mail.about("cleared") == [] and prometheus.query('ALERTS{state="cleared"}') == []

        forewarn("event", NAME, "failure", "--at", failed_at, "--broker", broker.url)
        letter = until(lambda: mail.about("cleared: <b>Süd", alert["id"]))[0]
        assert "cleared, as a failure was reported" in text_of(letter)
        assert f"It was: {sentence}" in text_of(letter)
        assert "level=error" not in alertmanager.log


def test_20000_alerts_make_few_series_and_few_emails_and_none_passes_for_cleared(
    plant, broker, client, tmp_path
):
    gateway = Gateway(tmp_path, plant.model, broker.url, config=f"{HAIR_TRIGGER}\n{RISK_ALONE}")
    client.paho.unsubscribe("forewarn/#")
    with monitored(tmp_path, gateway) as (prometheus, _, mail), gateway:
        client.publish("sensors/first", reading(0))
        until(lambda: mail.about(": first (failure_risk)"))
        for number in range(19_999):
            client.paho.publish(f"sensors/m{number}", json.dumps(reading(0)))
        # Not asked of the gateway, which would spend its time on being scraped.
        gateway.until(lambda: prometheus.query("forewarn_readings_total") == [20_000], timeout=180)

        total = {
            name: prometheus.query(f"sum(forewarn_{name})")
            for name in ("alerts_open", "machines", "alerts_unlisted")
        }
        assert total["alerts_open"] == total["machines"] == [20_000]
        assert total["alerts_unlisted"] == [20_000 - LISTED]
        scraped = gateway.get("/metrics")[1]
        series = [line for line in scraped.splitlines() if not line.startswith("#")]
        assert LISTED < len(series) < 3000
        assert not any(re.match(r'forewarn_alert_time.*machine="first"', line) for line in series)
        subprocess.run([find("promtool"), "check", "metrics"], input=scraped, text=True, check=True)

        until(lambda: mail.about(" alerts", "m19998: "))
        letter = until(lambda: mail.about("more alerts than"))[0]
        assert letter["To"] == "maintenance@example.com" and "fleet page" in text_of(letter)
        until(lambda: len(named_in(mail)) >= LISTED)
        assert len(mail.messages) < LISTED / 10
        assert mail.about("cleared") == []

        # One that was crowded out is still heard of when it does clear.
        client.publish("forewarn/events/first", {"kind": "repair", "time": START + 60})
        until(lambda: mail.about("cleared: first"))
        assert len(mail.about("cleared")) == 1
