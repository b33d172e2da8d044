"""Prometheus metrics, read from the gateway at each scrape. Every label is from a closed set, but
for machines, alerts and signals, which are capped."""

import heapq
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from itertools import accumulate, product
from operator import attrgetter
from typing import Any

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from edge.core.alerts import FAILURE_RISK
from edge.decode.rejects import Cause
from edge.engine.status import STATUSES, in_service, statuses
from edge.gateway.counters import FALLBACKS
from edge.gateway.loop import Gateway
from edge.gateway.scorecard_cache import ScorecardCache
from edge.gateway.traffic import BUCKETS_S
from edge.mqtt.client import Trouble
from edge.scorecard.scorecard import precision, recall

RISKIEST, MOST_DRIFTED = 200, 200

_OPEN, _SEVERITIES = ("raised", "acknowledged", "shelved"), ("warning", "critical")
_ALERT_LABELS = "machine", "kind", "id", "state", "severity", "text"
_labels_of = attrgetter(*_ALERT_LABELS)

Samples = Mapping[Any, float]  # by label value, or by a tuple of them


class GatewayMetrics(Collector):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._version = gateway, version("forewarn")
        self._standings = ScorecardCache(gateway.durable, gateway.lock)

    def collect(self) -> Iterable[Metric]:
        with self._gateway.lock:
            guarded = [
                *self._input(),
                *self._traffic(),
                *self._machines(),
                *self._alerts(),
                *self._models(),
            ]
        return [*guarded, *self._scorecard(), *self._broker(), *self._host()]

    def _input(self) -> Iterator[Metric]:
        counters, state = self._gateway.counters, self._gateway.durable.engine.state
        text = "Readings committed since the state was made."
        yield _counter("readings", text, {(): counters.readings})
        rejected = {str(cause): counters.rejected[cause] for cause in Cause}
        yield _counter("rejected", "Messages and readings refused.", rejected, "reason")
        fallbacks = {kind: counters.fallbacks[kind] for kind in FALLBACKS}
        yield _counter("fallbacks", "Input that needed a second rule.", fallbacks, "reason")
        yield _gauge("values_waiting", "Single values not yet in a row.", {(): len(state.intake)})

    def _traffic(self) -> Iterator[Metric]:
        traffic, wall = self._gateway.traffic, self._gateway.durable.engine.time_base.wall
        yield _counter("messages", "Messages taken from the broker.", {(): traffic.messages})
        age = {(): time.monotonic() - traffic.last_arrival}
        yield _gauge("last_message_age_seconds", "Since the last message, or the start.", age)
        lag = {(): lag_s} if wall and (lag_s := traffic.lag_s()) is not None else {}
        yield _gauge("lag_seconds", "The median age of the readings last scored.", lag)
        bounds, below = map(floatToGoString, BUCKETS_S), accumulate(traffic.latencies)
        yield HistogramMetricFamily(
            "forewarn_latency_seconds",
            "From reading a batch's oldest message to committing it.",
            list(zip(bounds, below, strict=True)),
            traffic.latency_sum_s,
        )

    def _machines(self) -> Iterator[Metric]:
        engine = self._gateway.durable.engine
        machines = in_service(engine)
        counts = np.bincount(statuses(engine, machines), minlength=len(STATUSES))
        by_status = {name: n for name, n in zip(STATUSES, counts, strict=True) if name != "retired"}
        yield _gauge("machines", "Machines in service.", by_status, "status")
        risk = engine.state.boards[FAILURE_RISK].score
        scored = machines[~np.isnan(risk[machines])]
        if len(scored) > RISKIEST:
            scored = scored[np.argpartition(-risk[scored], RISKIEST)[:RISKIEST]]
        riskiest = {engine.state.fleet.names[machine]: risk[machine] for machine in scored}
        yield _gauge("machine_risk_ratio", "Latest risk, of the riskiest.", riskiest, "machine")

    def _alerts(self) -> Iterator[Metric]:
        boards, bulletin = self._gateway.durable.engine.state.boards, self._gateway.bulletin
        raised = {kind: board.raised for kind, board in boards.items()}
        yield _counter("alerts", "Alerts raised since the state was made.", raised, "kind")
        still_open = {kind: len(board.open) for kind, board in boards.items()}
        yield _gauge("alerts_open", "Alerts open now.", still_open, "kind")
        notices, counts = bulletin.listed(time.time()), bulletin.counts()
        by_state = {key: counts[key] for key in product(_OPEN, _SEVERITIES)}
        yield _gauge("alerts_by_state", "Alerts open now.", by_state, "state", "severity")
        named = {(*_labels_of(notice.alert), notice.was): notice.at for notice in notices}
        text = "When an alert was last announced, for the newest."
        yield _gauge("alert_timestamp_seconds", text, named, *_ALERT_LABELS, "was")
        listed: Counter[str] = Counter(notice.alert.state for notice in notices)
        unlisted = {
            state: sum(counts[state, severity] for severity in _SEVERITIES) - listed[state]
            for state in (*_OPEN, "cleared")
        }
        yield _gauge("alerts_unlisted", "Alerts that found no room to be named.", unlisted, "state")

    def _models(self) -> Iterator[Metric]:
        gateway = self._gateway
        serving = {model.id: 1 for model in gateway.durable.models}
        yield _gauge("model_info", "The models serving.", serving, "model")
        reloads = {result: gateway.counters.reloads[result] for result in ("swapped", "refused")}
        yield _counter("model_reloads", "New model files.", reloads, "result")
        shares = gateway.drift.shares()
        worst = {
            key: shares[key] for key in heapq.nlargest(MOST_DRIFTED, shares, shares.__getitem__)
        }
        text = "The share of recent values that lie outside the training range."
        yield _gauge("drift_ratio", text, worst, "model", "signal")

    def _scorecard(self) -> Iterator[Metric]:
        totals = self._standings.totals()
        levels = {(kind, level): totals[kind][level] for kind in totals for level in totals[kind]}
        outcomes = {
            (*key, outcome): count for key in levels for outcome, count in levels[key].items()
        }
        yield _gauge("outcomes", "The scorecard's counts.", outcomes, "kind", "level", "outcome")
        for ratio in (precision, recall):
            known = {key: value for key in levels if (value := ratio(levels[key])) is not None}
            text = f"Live {ratio.__name__}; absent until there is a case."
            yield _gauge(f"{ratio.__name__}_ratio", text, known, "kind", "level")

    def _broker(self) -> Iterator[Metric]:
        gateway = self._gateway
        counters, queues = gateway.counters, gateway.publisher.queues
        subscribed = gateway.client.subscribed and gateway.joiner.subscribed
        yield _gauge("connected", "1 while subscribed.", {(): subscribed})
        troubles = {str(trouble): counters.troubles[trouble] for trouble in Trouble}
        yield _counter("broker_errors", "Trouble with the broker.", troubles, "reason")
        waiting = {name: len(queue) for name, queue in queues.items()}
        waiting["inbox"] = gateway.waiting
        yield _gauge("queue_messages", "Messages waiting.", waiting, "queue")
        dropped = {name: queue.dropped for name, queue in queues.items()}
        yield _counter("queue_dropped", "Messages dropped from a full queue.", dropped, "queue")

    def _host(self) -> Iterator[Metric]:
        gateway, folder = self._gateway, self._gateway.durable.recording.folder
        who = {(gateway.config.name, self._version): 1}
        yield _gauge("gateway_info", "The gateway's name and release.", who, "name", "version")
        yield _gauge("disk_full", "1 while commits fail.", {(): bool(gateway.counters.disk_error)})
        with suppress(OSError):  # a failing disk must not take the other metrics with it
            free = shutil.disk_usage(folder).free
            yield _gauge("disk_free_bytes", "Free where the state folder is.", {(): free})
            used = sum(path.stat().st_size for path in folder.iterdir())
            yield _gauge("state_bytes", "The size of the state folder.", {(): used})


def _counter(name: str, text: str, samples: Samples, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"forewarn_{name}", text, labels=labels), samples)


def _gauge(name: str, text: str, samples: Samples, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"forewarn_{name}", text, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples) -> Metric:
    for key, value in samples.items():
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family
