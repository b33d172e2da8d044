"""Listens, proposes sources, decodes what was heard with them, and reports."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from edge.config.config import Config
from edge.core import topics
from edge.core.arrays import Floats
from edge.core.clock import Clock, Duration
from edge.core.event_time import TimeBase
from edge.discovery import model_coverage as fit
from edge.discovery.capture import Message, Sample, listen
from edge.discovery.draft_config import draft, keys_of
from edge.discovery.dry_run import Trial, try_out
from edge.discovery.infer_mapping import propose
from edge.discovery.summary import as_text
from edge.model.inference import Model
from edge.model.manifest import Manifest

_NO_MODEL = TimeBase(wall=True, horizon=86_400.0, interval=600.0)
_SHOWN = 20


def survey_broker(config: Config, seconds: float, model: Model | None, as_json: bool) -> str:
    """JSON, or else a config with the findings as its comments."""
    report = survey(listen(config, seconds), config, model.manifest if model else None)
    return msgspec.json.format(msgspec.json.encode(report)).decode() if as_json else as_text(report)


def survey(sample: Sample, config: Config, manifest: Manifest | None) -> dict[str, Any]:
    time_base = manifest.time_base if manifest else _NO_MODEL
    test = partial(try_out, config=config, time_base=time_base)
    *_, plain, others = _sort(sample.messages, config)
    config = replace(config, sources=(*config.sources, *propose(plain + others, config, test)))
    *heard, others = _sort(sample.messages, config)
    trials = [
        test(source, messages)
        for source, messages in zip((*config.sources, None), heard, strict=True)
        if source or messages
    ]
    unread = Counter(message.topic for message in others)
    report: dict[str, Any] = _summary(trials, Clock(time_base.wall)) | {
        "messages": len(sample.messages),
        "filters": sample.filters,
        "retained": sample.retained,
        "too_large": sample.too_large,
        "cut_short": sample.full,
        "sources": [_describe(trial, config, Clock(time_base.wall), manifest) for trial in trials],
        "unread": {"messages": len(others), "topics": dict(unread.most_common(_SHOWN))},
        "config": draft(config),
    }
    if manifest:
        wanted = dict.fromkeys((*manifest.features.signals, *manifest.ranges))
        report["missing"] = list(fit.missing(wanted, report["signals"]))
        report["far"] = [far for source in report["sources"] for far in source["far"]]
    return report


def _sort(messages: Sequence[Message], config: Config) -> list[list[Message]]:
    """By who reads them: each source, then the plain decoder, then nobody."""
    patterns = [source.pattern for source in config.sources]
    piles: list[list[Message]] = [[] for _ in range(len(patterns) + 2)]
    pile_of: dict[str, int] = {}
    for message in messages:
        if (topic := message.topic) not in pile_of:
            fits = [pattern.match(topic) is not None for pattern in patterns]
            plain = any(topics.overlap(one, topic) for one in config.topics.reading_patterns)
            pile_of[topic] = [*fits, plain, True].index(True)
        piles[pile_of[topic]].append(message)
    return piles


def _describe(
    trial: Trial, config: Config, clock: Clock, manifest: Manifest | None
) -> dict[str, Any]:
    source, first = trial.source, next(iter(trial.messages), None)
    sparkplug = source is not None and source.sparkplug
    ages = source and source.narrow and not sparkplug and source.max_age is None
    hold = (
        Duration(manifest.time_base.slack, clock.wall)
        if manifest
        else "ten of the model's intervals"
    )
    return _summary([trial], clock) | {
        "usual_max_age": str(hold) if ages else None,
        "topic": source.topic if source else ", ".join(config.topics.reading_patterns),
        "keys": keys_of(source) if source else {},
        "messages": len(trial.messages),
        "example": first
        and {
            "topic": first.topic,
            "payload": "(protobuf)" if sparkplug else first.payload[:200].decode(errors="replace"),
        },
        "machine_names": sorted(_machines([trial]))[:_SHOWN],
        "refused": [asdict(trial.examples[k]) | {"count": n} for k, n in trial.refused.items()],
        "fallbacks": dict(+trial.fallbacks),
        "far": list(fit.far(manifest.ranges, _signals([trial]))) if manifest else [],
    }


def _summary(trials: Sequence[Trial], clock: Clock) -> dict[str, Any]:
    """The keys that `inspect --json` has for files."""
    time = np.concatenate([np.empty(0), *(b.time for trial in trials for b in trial.batches)])
    ends = time[~np.isnan(time)].tolist()
    for trial in (trial for trial in trials if any(np.isnan(b.time).any() for b in trial.batches)):
        ends += [trial.messages[0].arrived, trial.messages[-1].arrived]
    return {
        "readings": len(time),
        "machines": len(_machines(trials)),
        "signals": {
            name: {"count": len(values), "min": float(values.min()), "max": float(values.max())}
            for name, values in _signals(trials).items()
        },
        "start": clock.show(min(ends)) if ends else None,
        "end": clock.show(max(ends)) if ends else None,
    }


def _machines(trials: Sequence[Trial]) -> set[str]:
    return {name for trial in trials for batch in trial.batches for name in batch.names}


def _signals(trials: Sequence[Trial]) -> dict[str, Floats]:
    parts: dict[str, list[Floats]] = {}
    for batch in (batch for trial in trials for batch in trial.batches):
        for name, column in zip(batch.signals, batch.values.T, strict=True):
            if len(present := column[~np.isnan(column)]):
                parts.setdefault(name, []).append(present)
    return {name: np.concatenate(parts[name]) for name in sorted(parts)}
