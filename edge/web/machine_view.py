"""One machine's document: how it stands, and its recent scores, signals and events."""

from collections.abc import Callable
from typing import Any

from edge.core.clock import Duration
from edge.gateway.fleet_snapshot import SCORES, FleetSnapshot
from edge.gateway.loop import Gateway
from edge.web.paging import paged
from edge.web.query import Query
from edge.web.time_series import Series, Trace

SIGNALS_A_PAGE = 12

_SPANS = {"short": 1 / 24, "horizon": 1, "long": 7}  # in horizons
_LEAST_COUNTS = 10  # a shorter span of a counter is not offered
_EVENTS = 50


def machine_document(
    gateway: Gateway,
    glance: FleetSnapshot,
    trace_of: Callable[[int, int, float], Trace],
    query: Query,
) -> dict[str, Any]:
    with gateway.lock:
        engine = gateway.durable.engine
        machine = engine.state.fleet.number(query.machine)
        if not (0 <= machine < len(glance.listed) and glance.listed[machine]):
            return {"machine": None}
        timeline, ledger = engine.state.timeline, engine.state.ledgers.get(machine)
        clock_epoch, stamp = int(timeline.clock_epoch[machine]), float(timeline.clock[machine])
        events = ledger.reports(clock_epoch) if ledger else []

    pipeline, number = glance.pipeline, int(glance.group[machine])
    group, model = pipeline.groups[number], pipeline.models[number]
    horizon, wall = group.horizon, glance.clock.wall
    length = _SPANS[query.span] * horizon
    with gateway.durable.recording.view() as view:
        lines, unfinished = trace_of(machine, clock_epoch, length).read(view, stamp - length)

    alerts = [alerts[machine] for alerts in glance.open.values() if machine in alerts]
    blamed = {reason.signal for alert in alerts for reason in alert.reasons}
    signals = sorted(lines.signals, key=lambda name: (name not in blamed, name))
    units = (model.manifest.units if model else {}) | pipeline.spec.units
    thresholds = {d.kind: d.rule.raise_at for d in group.detectors}
    # Planned work may lie far ahead, and would squeeze the readings out of the charts.
    marks = [(e.time, e.kind) for e in events if e.time is not None]
    marks = sorted(m for m in marks if stamp - length <= m[0] <= stamp + length / 10)

    def signal_rows(names: list[str]) -> list[dict[str, Any]]:
        return [_line(name, lines.signals[name], unit=units.get(name)) for name in names]

    return {
        "machine": glance.row(machine),
        "alerts": glance.alert_rows(alerts),
        "wall": wall,
        "spans": {
            name: str(Duration(horizons * horizon, wall))
            for name, horizons in _SPANS.items()
            if wall or horizons * horizon >= _LEAST_COUNTS
        },
        "scores": [
            _line(kind, lines.scores[kind], threshold=thresholds.get(kind))
            for kind in SCORES
            if kind in lines.scores
        ],
        "signals": paged(signals, query.signals_page, SIGNALS_A_PAGE, signal_rows),
        "events": [{"at": at, "kind": kind} for at, kind in marks[-_EVENTS:]],
        "unfinished": unfinished,
    }


def _line(name: str, series: Series, **more: object) -> dict[str, Any]:
    return {"name": name, "time": series.time.tolist(), "values": series.values.tolist(), **more}
