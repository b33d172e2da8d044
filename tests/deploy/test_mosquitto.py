import json
import re
import socket
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress

import pytest

from edge.core.errors import UserError
from edge.mqtt.blocking_client import BlockingClient
from tests.rig.gateway import HAIR_TRIGGER, Gateway
from tests.rig.payloads import START, good_messages, reading
from tests.rig.programs import forewarn
from tests.rig.stage import ROOT, LockedBroker, make_secrets

READING, EVENT = "sensors/m", "forewarn/events/m"
RESULTS = {
    *("forewarn/alerts/m/limit", "forewarn/health/m"),
    *("forewarn/gateways/g", "forewarn/scores"),
}
ANSWERS = {"forewarn/receipts/m", "forewarn/rejects"}
PROBE = "forewarn/probes/p"
READ_BACK = {"forewarn/alerts/m/limit", "forewarn/gateways/g", PROBE}
TOPICS = {READING, EVENT, PROBE, *RESULTS, *ANSWERS, "elsewhere"}
RIGHTS = {  # what each may write, and read
    "sensor": ({READING}, set()),
    "operator": ({EVENT}, ANSWERS),
    "subscriber": (set(), RESULTS),
    "gateway": (RESULTS | ANSWERS | {PROBE}, {READING, EVENT, *READ_BACK}),
    "simulator": ({READING, EVENT}, set()),
}


@pytest.fixture
def locked(tmp_path):
    with LockedBroker(tmp_path) as broker:
        yield broker


def publish(login, *messages):
    with BlockingClient(login) as sender:
        for topic, payload in messages:
            sender.send(topic, payload)
        sender.flush()


def may_write(login, topic):
    try:
        publish(login, (topic, b"{}"))
    except UserError as refusal:
        assert "denied publishing" in str(refusal)
        return False
    return True


def test_a_reading_an_alert_and_an_event_pass_over_tls(plant, locked, tmp_path):
    documented = re.search(r"```toml\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)
    (operator := locked.secrets / "operator.toml").write_text(locked.moved(documented[1]))
    config = locked.toml("gateway") + HAIR_TRIGGER
    with (
        Gateway(tmp_path, plant.model, None, "--scores", config=config) as gateway,
        BlockingClient(
            locked.login("subscriber"), ["forewarn/alerts/m/failure_risk"]
        ) as subscriber,
    ):
        publish(locked.login("sensor"), (READING, b"?"), (READING, json.dumps(reading(0)).encode()))
        assert subscriber.wait(60, lambda: len(subscriber.inbox) == 1)
        forewarn("event", "m", "failure", "--at", START + 600, "--config", operator)
        assert subscriber.wait(60, lambda: len(subscriber.inbox) == 2)
        states = [json.loads(payload)["state"] for payload in subscriber.inbox.payloads]
        assert states == ["raised", "cleared"]
        gateway.until(lambda: gateway.metric("queue_messages") == 0)
        assert gateway.metric("broker_errors_total") == 0


def test_a_client_with_no_login_or_a_wrong_password_is_refused(locked):
    (locked.secrets / "sensor.password").write_text("mistyped")
    for user in (None, "sensor"):
        with pytest.raises(UserError, match="refused the login"):
            publish(locked.login(user))


def test_each_login_can_do_its_own_job_and_no_other(locked):
    listeners = {user: BlockingClient(locked.login(user), ["#"]).__enter__() for user in RIGHTS}
    with ThreadPoolExecutor(len(TOPICS)) as pool:
        for user, (writes, _) in RIGHTS.items():
            allowed = pool.map(partial(may_write, locked.login(user)), TOPICS)
            assert set(compress(TOPICS, allowed)) == writes, user
    locked.stop()  # whatever it had for a listener precedes its hanging up
    for user, listener in listeners.items():
        assert listener.wait(60, lambda client=listener._client: not client.subscribed)
        assert {topic.decode() for topic in listener.inbox.topics} == RIGHTS[user][1], user


def test_a_deep_queue_survives_a_restart_of_the_broker(plant, locked, tmp_path):
    with Gateway(tmp_path, plant.model, None, config=locked.toml("gateway")) as gateway:
        gateway.stop()
        publish(locked.login("sensor"), *((t.decode(), body) for t, body in good_messages(3000)))
        locked.stop()
        locked.start()
        gateway.start().await_readings(3000)


def test_secrets_are_random_closed_to_others_and_kept_by_a_second_run(tmp_path):
    def passwords(folder, *hosts):
        make_secrets(tmp_path / folder, *hosts)
        return {file.name: file.read_text() for file in (tmp_path / folder).glob("*.password")}

    first, authority = passwords("one", "a"), (tmp_path / "one/ca.pem").read_bytes()
    assert len({*first.values(), *passwords("other one", "a").values()}) == 2 * (len(RIGHTS) + 1)
    assert passwords("one", "b", "::1") == first
    assert (tmp_path / "one/ca.pem").read_bytes() == authority
    assert stat.S_IMODE((tmp_path / "one").stat().st_mode) == 0o700


def test_the_certificate_passes_the_strict_checks_of_newer_pythons(locked):
    context = ssl.create_default_context(cafile=locked.secrets / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    plain = socket.create_connection(("127.0.0.1", locked.port))
    with context.wrap_socket(plain, server_hostname="localhost") as secured:
        assert secured.version() in ("TLSv1.2", "TLSv1.3")


@pytest.mark.parametrize(
    ("folder", "hosts", "said"),
    [("new", [], "usage:"), ("new", ["a,b"], "not a host name"), (".", ["a"], "holds other files")],
)
def test_the_script_names_a_mistake_and_writes_nothing(tmp_path, folder, hosts, said):
    (tmp_path / "mine").touch()
    done = make_secrets(tmp_path / folder, *hosts, check=False)
    assert (done.returncode, said in done.stderr) == (2, True)
    assert [file.name for file in tmp_path.iterdir()] == ["mine"]
