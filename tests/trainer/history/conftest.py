import logging

import pytest

from forewarn.commands.history import HistorySource


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write, caplog):
    """Reads a table, given as its content or its path, as a command with these flags would."""
    caplog.set_level(logging.INFO, "forewarn")

    def load(table, config=None, wall=None, model=None, **flags):
        path = write("plant.csv", table) if isinstance(table, str | bytes) else table
        for name in ("events", "tags"):
            if isinstance(flags.get(name), str):
                flags[name] = write(f"{name}.csv", flags[name])
        config_file = config and write("config.toml", config)
        return HistorySource([path], config_file=config_file, **flags).load(wall, model)

    return load
