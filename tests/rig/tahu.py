"""Sparkplug B by an implementation that is not ours: Eclipse Tahu's, from npm."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.rig.programs import find

_INSTALLED = Path(__file__).parents[2] / ".venv" / "npm" / "node_modules"
_CODEC = """
const codec = require("sparkplug-payload").get("spBv1.0");
const convert = (item) => typeof item === "string"
  ? codec.decodePayload(Buffer.from(item, "hex"))
  : Buffer.from(codec.encodePayload(item)).toString("hex");
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(convert)));
"""


def encode(story):
    """From (topic, payload as the package takes it). A metric is a Double unless it says."""
    bodies = [
        body | {"metrics": [{"type": "Double"} | metric for metric in body.get("metrics", [])]}
        for _, body in story
    ]
    encoded = map(bytes.fromhex, _convert(bodies))
    return [(topic.encode(), payload) for (topic, _), payload in zip(story, encoded, strict=True)]


def decode(payload):
    return _convert([payload.hex()])[0]


def _convert(items):
    search = os.pathsep.join([str(_INSTALLED), os.environ.get("NODE_PATH", "")])
    done = subprocess.run(
        [find("node"), "-e", _CODEC],
        input=json.dumps(items),
        capture_output=True,
        text=True,
        env=os.environ | {"NODE_PATH": search},
    )
    if "Cannot find module 'sparkplug-payload'" in done.stderr:
        pytest.skip("npm's sparkplug-payload is not installed; `make test` installs it")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
