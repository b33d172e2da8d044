import os
import socket

import pytest

from edge.config.load import load_config
from edge.core.errors import UserError
from edge.service.serve import check_config
from edge.store.model_file import load_model
from tests.rig.programs import forewarn


def test_a_check_makes_no_folder_takes_no_port_and_calls_no_broker(plant, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken = f"127.0.0.1:{server.getsockname()[1]}"
        flags = "--model", plant.model, "--broker", f"mqtt://{taken}", "--listen", taken
        env = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
        said = forewarn("serve", "--check", *flags, cwd=tmp_path, env=env).stdout
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert load_model(plant.model).id in said and "sensors/+" in said
    assert list(tmp_path.iterdir()) == []
    refusal = forewarn("serve", "--check", "--model", tmp_path / "absent.onnx", status=2)
    assert "absent.onnx" in refusal.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[[groups]]\nmachines = 'a*'\nmodel = 'forewarn.toml'", "forewarn.toml"),
        ("[broker]\nusername = 'me'\npassword_file = 'absent'", "cannot read broker.password_file"),
        ("[broker]\nurl = 'mqtts://localhost'\nca_file = 'forewarn.toml'", "broker.ca_file"),
        ("[[sources]]\npreset = 'umh'\nmax_age = 30", "max_age is 30"),
        ("learn = 50\n[[sources]]\npreset = 'sparkplug'", "clock is a counter"),
    ],
)
def test_it_finds_what_reading_the_config_alone_does_not(tmp_path, text, said):
    (path := tmp_path / "forewarn.toml").write_text(text)
    config = load_config(path)
    with pytest.raises(UserError, match=said):
        check_config(config)
