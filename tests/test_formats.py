"""What users store must open in every later release, so its shape cannot change unnoticed."""

import hashlib

import pytest
from msgspec import inspect

from edge.detectors.anomaly import layout
from edge.detectors.sensor import signal_stats as habits
from edge.engine import run_state as duty
from edge.model import manifest
from edge.store import database
from edge.store.checkpoint import Snapshot
from edge.store.journal import Block
from edge.store.recording import Scored

MANIFESTS = [manifest.Manifest, manifest.NormalManifest, manifest.TableManifest]


def shape(kind):
    """A type's field names and kinds, all the way down. Class names are not stored."""
    if hasattr(kind, "fields"):
        return [(field.encode_name, shape(field.type)) for field in kind.fields]
    inner = [
        getattr(kind, name)
        for name in ("item_type", "key_type", "value_type")
        if hasattr(kind, name)
    ]
    inner += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return [type(kind).__name__, *map(shape, inner)]


@pytest.mark.parametrize(
    ("version", "parts", "pinned"),
    [
        pytest.param(manifest.FORMAT, MANIFESTS, {1: "86a5c4ec13b6"}, id="model"),
        pytest.param(database.FORMAT, [Snapshot, Block, Scored], {1: "777e2de0a353"}, id="state"),
    ],
)
def test_a_format_changes_only_with_its_version(version, parts, pinned):
    shapes = repr([shape(inspect.type_info(part)) for part in parts])
    assert hashlib.sha256(shapes.encode()).hexdigest()[:12] == pinned[version]


def test_so_do_the_widths_of_the_notes():
    assert (duty.WIDTH, habits.SIGNAL_WIDTH, layout.widths(1)) == {1: (8, 15, (32, 31))}[database.FORMAT]
