"""What users store must open in every later release, so its shape cannot change unnoticed."""

import hashlib

import pytest
from msgspec import inspect

from edge.engine.rows import Rows
from edge.model import manifest
from edge.store import database
from edge.store.durable import Block
from edge.store.snapshot import Snapshot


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
        pytest.param(manifest.FORMAT, [manifest.Manifest], {1: "91ad519a03a6"}, id="model"),
        pytest.param(database.FORMAT, [Snapshot, Block, Rows], {1: "89da5259f002"}, id="state"),
    ],
)
def test_a_format_changes_only_with_its_version(version, parts, pinned):
    shapes = repr([shape(inspect.type_info(part)) for part in parts])
    assert hashlib.sha256(shapes.encode()).hexdigest()[:12] == pinned[version]
