from pathlib import Path

import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from edge.store.model_file import load_model


def load(tmp_path, text, **flags):
    (path := tmp_path / "forewarn.toml").write_bytes(text.encode())
    return load_config(path, **flags)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("modle = 'a'", "unknown key modle; did you mean model?"),
        (
            "[broker]\npassword = 'hunter2'",
            "unknown key broker.password; did you mean password_file",
        ),
        ("[broker]\nurl = 'mqtt://me:hunter2@host'", "cannot hold a login"),
        ("[broker]\nurl = ['mqtt://me:hunter2@host', 5]", "broker.url"),
        ("[broker]\nurl = 'http://host'", "'http://host' is not a broker URL"),
        ("[broker]\nurl = 'mqtt://host:99999'", "is not a broker URL"),
        ("[broker]\nca_file = 'ca.pem'", "a URL has no TLS"),
        ("[alerts]\nraise_at = 70", "alerts.raise_at is 70"),
        ("[alerts]\nraise_at = nan", "alerts.raise_at is nan"),
        ("[alerts]\nraise_after = 'a while'", "'a while' is not a duration"),
        ("[topics]\nalerts = 'alerts/{machine}'", "it needs {machine} and {kind}"),
        ("[topics]\nscores = 'a/#'", "'#' cannot be a level"),
        ("[topics]\nhealth = 'sensors/{machine}'", "overlaps sensors/{machine}"),
        ("[topics]\nreadings = '$share/g/s/{machine}'", "shared subscription"),
        ("[limits]\nmachines = 0", "limits.machines is 0"),
        ("listen = '9788'", "write HOST:PORT"),
        ("timezone = 'Mars/Olympus'", "timezone is 'Mars/Olympus'"),
        ("model = 5", "model is 5"),
        ("broker = 'mqtt://me:hunter2@host'", "write [broker], and under it url"),
        ("[[broker]]\nusername = 'me'\npassword = 'hunter2'", "broker is not a table"),
        ("[[brokers]]\npassword = 'hunter2'", "did you mean broker?"),
        ("[[alerts]]\npassword = 'hunter2'", "alerts: Expected `object`"),
        ("[broker]\npasword = 'hunter2'", "did you mean password_file"),
        ("[broker]\n'password: hunter2' = 1", "unknown key broker.password"),
        ("[broker]\npassword = hunter2", "line 2"),
        ("[broker]\npassword_file = ['hunter2']", "broker.password_file: Expected a path"),
        ("[broker]\nusername = ['me', 'hunter2']", "broker.username: Expected"),
        ("[broker]\nkeepalive_s = 0", "broker.keepalive_s is 0"),
        ("[broker]\nurl = 'mqtt://me:hunter2'", "is not a broker URL"),
        ("[broker]\nurl = 'mqtt://me:hunter2%40host:1883'", "is not a broker URL"),
        ("[broker]\nurl = 'mqtt://host;password=hunter2'", "is not a broker URL"),
        ("[broker]\nurl = 'tcp://host?password=hunter2'", "is not a broker URL"),
        ("listen = 'mqtt://me:a /@hunter2@host'", "write HOST:PORT"),
        ("listen = 'me:hunter2@host'", "write HOST:PORT"),
        ("[[sources]]\npreset = 'mqtt://me:hunter2@host'", "use one of"),
        ("model = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_no_secret(tmp_path, text, said):
    with pytest.raises(UserError) as refusal:
        load(tmp_path, text)
    assert said in str(refusal.value)
    assert "forewarn.toml" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_file_from_notepad_works_with_paths_beside_it_and_flags_over_it(tmp_path):
    text = "\ufeffmodel = 'm.onnx'\r\nstate='a'\r\n[broker]\r\nurl='ws://a'\r\nusername = 'me'\r\n"
    config = load(tmp_path, text, broker="wss://b/path", state=Path("here"))
    assert (config.model, config.state) == (tmp_path / "m.onnx", Path("here"))
    assert (str(config.broker.addresses[0]), config.broker.username) == ("wss://b:443/path", "me")


def test_http_stays_on_loopback_by_default():
    assert load_config(None).listen_address == ("127.0.0.1", 9788)


def test_alert_settings_override_the_model_and_must_fit_it(tmp_path, plant):
    manifest = load_model(plant.model).manifest
    rule = load(tmp_path, "[alerts]\nraise_at = 0.01\nclear_after = '2h'").alerts.rule(
        manifest.rule, True
    )
    assert rule.clear_at < rule.raise_at == 0.01
    assert (rule.raise_after, rule.clear_after) == (manifest.rule.raise_after, 7200)
    for text, said in {"clear_at = 1": "cannot flap", "raise_after = 3": "wall time"}.items():
        with pytest.raises(UserError, match=said):
            load(tmp_path, f"[alerts]\n{text}").alerts.rule(manifest.rule, True)
