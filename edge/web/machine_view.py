"""One machine's document: how it stands, and its recent scores, signals and events."""

from collections.abc import Callable
from typing import Any

from edge.core.clock import Duration
from edge.web.fleet_view import SCORES, FleetView
from edge.web.query import Query, paged
from edge.web.time_series import ChartData, Series

SIGNALS_A_PAGE = 12

_SPANS = {"short": 1 / 24, "horizon": 1, "long": 7}  # in horizons
_LEAST_COUNTS = 10  # a shorter span of a counter is not offered
_EVENTS = 50


def machine_document(
    fleet: FleetView, charts: Callable[[int, int, float], ChartData], query: Query
) -> dict[str, Any]:
    now, machine = fleet.snapshot, fleet.snapshot.fleet.number(query.machine)
    if not (0 <= machine < len(fleet.listed) and fleet.listed[machine]):
        return {"machine": None}
    pipeline, number = now.pipeline, int(now.machines.group[machine])
    group, model = pipeline.groups[number], pipeline.risk_models[number]
    epoch, stamp = int(now.machines.clock_epoch[machine]), float(now.machines.stamp[machine])
    horizon, wall, length = group.horizon, now.clock.wall, _SPANS[query.span] * group.horizon
    with now.recording.view() as view:
        lines, unfinished = charts(machine, epoch, length).read(view, stamp - length)

    alerts = [alerts[machine] for alerts in now.open.values() if machine in alerts]
    blamed = {reason.signal for alert in alerts for reason in alert.reasons}
    signals = sorted(lines.signals, key=lambda name: (name not in blamed, name))
    units = (model.manifest.units if model else {}) | pipeline.spec.units
    thresholds = {d.id: d.rule.raise_at for d in group.detectors}
    # Planned work may lie far ahead, and would squeeze the readings out of the charts.
    marks = [(e.time, e.kind) for e in now.events_of(machine) if e.time is not None]
    marks = sorted(m for m in marks if stamp - length <= m[0] <= stamp + length / 10)

    def signal_row(name: str) -> dict[str, Any]:
        return _line(name, lines.signals[name], unit=units.get(name))

    return {
        "machine": fleet.machine_row(machine),
        "alerts": list(map(fleet.alert_row, alerts)),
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
        "signals": paged(signals, query.signals_page, SIGNALS_A_PAGE, signal_row),
        "events": [{"at": at, "kind": kind} for at, kind in marks[-_EVENTS:]],
        "unfinished": unfinished,
    }


def _line(name: str, series: Series, **more: object) -> dict[str, Any]:
    return {"name": name, "time": series.time.tolist(), "values": series.values.tolist(), **more}
