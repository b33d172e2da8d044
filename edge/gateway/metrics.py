"""Prometheus metrics, read from the gateway at each scrape. Every label is from a closed set,
but for the riskiest machines, which are capped."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge.alerts import FAILURE_RISK
from edge.decode.rejects import Cause
from edge.gateway.gateway import Gateway
from edge.gateway.vitals import FALLBACKS
from edge.mqtt.link import Trouble
from edge.scorecard.scorecard import precision, recall

RISKIEST = 200

Samples = Mapping[Any, float]  # by label value, or by a tuple of them


class GatewayMetrics(Collector):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def collect(self) -> Iterable[Metric]:
        with self._gateway.lock:
            return [*self._input(), *self._alerts(), *self._scorecard(), *self._service()]

    def _input(self) -> Iterator[Metric]:
        vitals, state = self._gateway.vitals, self._gateway.durable.engine.state
        yield _counter(
            "readings", "Readings committed since the state was made.", {(): vitals.readings}
        )
        rejected = {str(cause): vitals.rejected[cause] for cause in Cause}
        yield _counter("rejected", "Messages and readings refused.", rejected, "reason")
        fallbacks = {kind: vitals.fallbacks[kind] for kind in FALLBACKS}
        yield _counter("fallbacks", "Input that needed a second rule.", fallbacks, "reason")
        yield _gauge("values_waiting", "Single values not yet in a row.", {(): len(state.intake)})
        yield _gauge("machines", "Machines known.", {(): len(state.fleet)})

    def _alerts(self) -> Iterator[Metric]:
        state = self._gateway.durable.engine.state
        raised = {kind: board.raised for kind, board in state.boards.items()}
        yield _counter("alerts", "Alerts raised since the state was made.", raised, "kind")
        still_open = {kind: len(board.open) for kind, board in state.boards.items()}
        yield _gauge("alerts_open", "Alerts open now.", still_open, "kind")
        risk = state.boards[FAILURE_RISK].score
        scored = np.flatnonzero(~np.isnan(risk))
        if len(scored) > RISKIEST:
            scored = scored[np.argpartition(-risk[scored], RISKIEST)[:RISKIEST]]
        riskiest = {state.fleet.names[machine]: risk[machine] for machine in scored}
        yield _gauge("machine_risk_ratio", "Latest risk, of the riskiest.", riskiest, "machine")

    def _scorecard(self) -> Iterator[Metric]:
        scorecard = self._gateway.durable.engine.scorecard
        levels = {
            (kind, level): counts
            for kind in scorecard.marks
            for level, counts in scorecard.totals(kind).items()
        }
        outcomes = {
            (*key, outcome): count for key in levels for outcome, count in levels[key].items()
        }
        yield _gauge("outcomes", "The scorecard's counts.", outcomes, "kind", "level", "outcome")
        for ratio in (precision, recall):
            known = {key: value for key in levels if (value := ratio(levels[key])) is not None}
            text = f"Live {ratio.__name__}; absent until there is a case."
            yield _gauge(f"{ratio.__name__}_ratio", text, known, "kind", "level")

    def _service(self) -> Iterator[Metric]:
        gateway = self._gateway
        vitals, queues = gateway.vitals, gateway.publisher.queues
        subscribed = gateway.link.subscribed and gateway.joiner.subscribed
        yield _gauge("connected", "1 while subscribed.", {(): subscribed})
        troubles = {str(trouble): vitals.troubles[trouble] for trouble in Trouble}
        yield _counter("broker_errors", "Trouble with the broker.", troubles, "reason")
        waiting = {name: len(queue) for name, queue in queues.items()}
        waiting["inbox"] = len(gateway.link.inbox) + gateway.joiner.backlog
        yield _gauge("queue_messages", "Messages waiting.", waiting, "queue")
        dropped = {name: queue.dropped for name, queue in queues.items()}
        yield _counter("queue_dropped", "Messages dropped from a full queue.", dropped, "queue")
        yield _gauge("disk_full", "1 while commits fail.", {(): bool(vitals.disk_error)})
        serving = {model.id: 1 for model in gateway.durable.models}
        yield _gauge("model_info", "The models serving.", serving, "model")
        reloads = {result: vitals.reloads[result] for result in ("swapped", "refused")}
        yield _counter("model_reloads", "New model files.", reloads, "result")


def _counter(name: str, text: str, samples: Samples, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"forewarn_{name}", text, labels=labels), samples)


def _gauge(name: str, text: str, samples: Samples, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"forewarn_{name}", text, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples) -> Metric:
    for key, value in samples.items():
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family
