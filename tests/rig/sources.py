"""The decoder and the assembler, for a source given as TOML, with no broker."""

import json
import tomllib

import msgspec

from edge.config.config import Config
from edge.config.sources import Source, with_preset
from edge.core.time_base import TimeBase
from edge.discovery.capture import CapturedMessage, dry_run

NOW = 1.8e9


def source_of(toml):
    return msgspec.convert(with_preset(tomllib.loads(toml)), Source)


def heard(messages):
    return [
        CapturedMessage(
            topic if isinstance(topic, str) else topic.decode(),
            body if isinstance(body, bytes) else json.dumps(body).encode(),
            NOW,
        )
        for topic, body in messages
    ]


def decode(toml, messages, wall=True):
    """Rows as (machine, time, values), and the trial, with its rejects and fallbacks."""
    trial = dry_run(source_of(toml), heard(messages), Config(), TimeBase(wall, 86_400, 600))
    return sorted(rows_of(trial.batches), key=lambda row: row[:2]), trial


def rows_of(batches):
    return [
        (b.names[machine], time, {s: v for s, v in zip(b.signals, row, strict=True) if v == v})
        for b in batches
        for machine, time, row in zip(b.machine, b.time.tolist(), b.values.tolist(), strict=True)
    ]
