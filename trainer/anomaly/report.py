"""What a model of normal behaviour learned, and what it makes of its own history."""

from dataclasses import dataclass

import numpy as np

from edge.core.alerts import ANOMALY
from edge.core.clock import Duration
from edge.core.wording import counted, short_list
from edge.detectors.anomaly.layout import BAND, CORRELATION, MEAN, PARTNER, SIGMA, Normal
from edge.engine.engine import Engine
from edge.model.inference import NormalModel
from trainer.anomaly.fit import Baselines
from trainer.backtest.replay import play
from trainer.history.history import History
from trainer.report.template import render

_MAX_MACHINES = 200  # on the page


@dataclass(frozen=True, slots=True)
class _MachineResult:
    name: str
    learned_from: Duration
    in_alarm: float  # a share of its running readings
    alerts: list[str]
    normals: list[str]


def backtest(
    model: NormalModel, learned: Baselines, engine: Engine, history: History, file_name: str
) -> tuple[str, str]:
    """Runs the model over the history that it was trained on. Returns a summary, and the page."""
    manifest, names, wall = model.manifest, history.readings.names, history.clock.wall
    running, alarmed = np.zeros((2, len(names)))
    alerts: dict[str, dict[str, str]] = {name: {} for name in names}
    for step in play(engine, history, "checking"):
        machine = step.placed.rows.machine[step.admitted][step.working]
        running += np.bincount(machine, minlength=len(names))
        alarmed += np.bincount(machine, step.detections[ANOMALY].firing[step.working], len(names))
        for alert in (alert for alert in step.alerts if alert.kind == ANOMALY):
            alerts[alert.machine].setdefault(alert.id, f"{alert.raised}: {alert.text}")
    machines = [
        _MachineResult(
            names[machine],
            Duration(learned.periods[number] * manifest.learn, wall),
            alarmed[machine] / running[machine],
            list(alerts[names[machine]].values()),
            _normals(model, learned.tables, number),
        )
        for number, machine in enumerate(learned.machines)
    ]
    machines.sort(key=lambda machine: -machine.in_alarm)

    context, usual = manifest.columns.context, np.median(learned.periods) * manifest.learn
    judged = learned.tables.signals[..., SIGMA].max(axis=0) > 0
    signals = [name for name, is_judged in zip(manifest.signals, judged, strict=True) if is_judged]
    worst = [f"{m.name} ({m.in_alarm:.0%})" for m in machines if m.alerts]
    sentences = [
        "No failures were given, so this is a model of normal behaviour: of "
        + short_list(signals, 20)
        + (f", allowing for {', '.join(context)}." if context else "."),
        f"It knows {counted(len(machines), 'machine')}, typically from {Duration(usual, wall)} of "
        f"running. Others, and any that is repaired, learn for {Duration(manifest.learn, wall)}.",
        f"{alarmed.sum() / running.sum():.1%} of this history would have been in alarm, in "
        f"{counted(sum(map(len, alerts.values())), 'alert')}"
        + (f": {short_list(worst)}." if worst else "."),
    ]
    if unknown := [name for name in names if name not in model.machines]:
        sentences.append(f"Too little was recorded of {short_list(unknown)}.")
    if idle := [name for name in manifest.signals if name not in (*signals, *context)]:
        why = "being counters, always zero or often missing"
        sentences.append(f"Not judged, {why}: {short_list(idle)}.")
    shown = {"name": file_name, "model": model.id, "sentences": sentences, "machines": machines}
    page = render("trainer.anomaly", "report.html", most=_MAX_MACHINES, **shown)
    return "\n".join(sentences), page


def _normals(model: NormalModel, tables: Normal, number: int) -> list[str]:
    names, units, normals = model.manifest.signals, model.manifest.units, []
    for name, baseline in zip(names, tables.signals[number], strict=True):
        if baseline[SIGMA]:
            band = f"{baseline[SIGMA] * baseline[BAND]:.3g} {units.get(name, '')}".strip()
            partner = f", moving with {names[int(baseline[PARTNER])]}"
            normals.append(
                f"{name} {baseline[MEAN]:.5g} ± {band}{partner if baseline[CORRELATION] else ''}"
            )
    return normals
