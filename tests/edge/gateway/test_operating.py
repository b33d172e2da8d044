"""What operators do to a running gateway, and what a subscriber that was away then sees."""

import signal

from edge.store.model_file import load_model
from tests.rig.broker import Client
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.payloads import reading
from tests.rig.programs import forewarn, until
from tests.rig.stress import twin_of


def retained(broker):
    """By topic. A marker sent after subscribing shows that they have all come."""
    with Client(broker.port, "forewarn/alerts/#", "forewarn/health/#", "marker") as late:
        late.publish("marker", 1)
        until(lambda: late.on("marker"))
    return dict(late.heard)


def test_orders_survive_a_crash_and_a_latecomer_sees_the_truth(plant, broker, client, tmp_path):
    def order(*words):
        forewarn("event", *words, "--broker", broker.url)

    def states():
        seen = retained(broker)
        return [seen.get(f"forewarn/alerts/{name}/failure_risk", {}).get("state") for name in names]

    names = ["pump", "line2-a", "line2-b", "old"]
    with Gateway(tmp_path, plant.model, broker.url, config=HAIR_TRIGGER) as gateway:
        for name in names:
            client.publish(f"sensors/{name}", [reading(tick) for tick in range(3)])
        until(lambda: client.on("forewarn/health/old"))
        order("pump", "ack")
        order("line2-*", "shelve", "--until", "8h")
        order("old", "retire")
        gateway.kill()
        gateway.start()
        until(lambda: states() == ["acknowledged", "shelved", "shelved", None])
        until(lambda: "forewarn/health/old" not in retained(broker))
        assert client.on("forewarn/alerts/old/failure_risk")[1]["state"] == "cleared"

        order("line2-a", "shelve", "--until", "1s")
        until(lambda: states() == ["acknowledged", "raised", "shelved", None])
        assert gateway.metric("alerts_total", kind="failure_risk") == 4


def test_each_group_gets_its_model_and_a_hangup_rereads_the_config(plant, broker, client, tmp_path):
    def health(name, tick):
        client.publish(f"sensors/{name}", reading(tick))
        topic, stamp = f"forewarn/health/{name}", f"2026-01-05T00:{tick}0:00Z"
        (report, *_) = until(lambda: [h for h in client.on(topic) if h["time"] == stamp])
        return report["model"], report["risk"] is not None

    first, twin = load_model(plant.model).id, twin_of(plant.model, tmp_path / "twin.onnx")
    groups = f"""
        [health]
        every_s = 0
        [[groups]]
        machines = "pump-*"
        model = "{plant.model}"
        [[groups]]
        machines = "motor-??"
        model = "twin.onnx"
    """
    with Gateway(tmp_path, None, broker.url, config=groups) as gateway:
        assert health("pump-1", 0) == (first, True)
        assert health("motor-01", 0) == (twin, True)
        assert health("fan", 0) == (None, False)
        assert client.on("forewarn/health/fan")[0]["status"] == "learning"

        gateway.configure(f'listen = "x"\n{groups}'.replace("every_s = 0", "every_s = 1"))
        gateway.process.send_signal(signal.SIGHUP)
        gateway.until(lambda: "a change to health in the config needs a restart" in gateway.log)
        gateway.configure(f'model = "twin.onnx"\n{groups}')
        gateway.process.send_signal(signal.SIGHUP)
        gateway.until(lambda: gateway.metric("model_reloads_total", result="swapped"))
        assert health("fan", 1) == (twin, True)
        assert health("pump-1", 1) == (first, True)


def test_an_alert_raised_just_after_retirement_is_not_deleted_with_the_rest(
    broker, client, tmp_path
):
    config = 'alerts.limits = [{ signal = "heat", high = 80 }]'
    with Gateway(tmp_path, None, broker.url, config=config) as gateway:
        client.publish("sensors/m", {"heat": 60})
        gateway.await_readings(1)
        gateway.process.send_signal(signal.SIGSTOP)  # so that both come in one batch
        client.publish("forewarn/events/m", {"kind": "retire"})
        client.publish("sensors/m", {"heat": 90})
        gateway.process.send_signal(signal.SIGCONT)
        until(lambda: client.on("forewarn/alerts/m/silent") == [b""])
        assert retained(broker)["forewarn/alerts/m/limit"]["state"] == "raised"
