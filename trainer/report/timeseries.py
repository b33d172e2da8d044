"""The findings on a model of machines over time."""

import statistics

import numpy as np

from edge.core.clock import Duration
from edge.model.attribution import attribute
from trainer.fit.model_selection import Entry
from trainer.fit.thresholds import MONTH_S
from trainer.fit.timeseries import SeriesFit
from trainer.report import curves
from trainer.report import machine_charts as machines
from trainer.report.results import Findings, Record

_EXPLAINED = 500
_COUNTS = 1000


def findings_of(fit: SeriesFit) -> Findings:
    study, contest, manifest = fit.study, fit.contest, fit.model.manifest
    settings, wall, rule = study.settings, manifest.time_base.wall, manifest.rule
    records = {id(e): _record(e, settings.miss_cost) for e in (contest.threshold, *contest.entries)}
    chosen, leads = records[id(contest.chosen)], contest.chosen.alerts.leads
    exposure = max(fit.grader.watched, study.horizon) / (MONTH_S if wall else _COUNTS)
    importance, largest = _importance(fit), contest.entries[-1].contender

    charts, remaining = [], fit.fitted.remaining
    if not remaining or largest.networks is not remaining.networks:
        charts += curves.losses(f"risk, by {largest.name}", "cross-entropy", largest.networks)
    if remaining:
        charts += curves.losses("remaining life", "squared error, scaled", remaining.networks)
        charts.append(machines.life_against_truth(fit))
    charts += machines.drift_map(fit, list(importance)[:2])

    allowed, notes = settings.false_alerts_per_month, []
    if allowed is not None and chosen.false > allowed * exposure:
        notes.append(f"No threshold keeps false alerts within {allowed:g} a machine-month.")
    failures = sum(life.failed for life in study.lives)
    if found := chosen.true + chosen.missed - failures:
        notes.append(f"Faults that were found in time after an alert count as caught: {found}.")
    aim = f"a miss costing {settings.miss_cost:g} false alerts"
    if allowed is not None:
        aim = f"at most {allowed:g} false alerts a machine-month"
    names, signals = study.history.readings.names, manifest.features.signals
    facts = {
        "History": f"{len(study.history.readings):,} readings of {len(names):,} machines",
        "Signals": ", ".join(study.features.sensors),
        "Context": ", ".join(signals[: study.features.corrector.contexts]) or "none",
        "Horizon": str(Duration(study.horizon, wall)),
        "Alert": f"raised once the risk has been {rule.raise_at:.1%} or more for "
        f"{Duration(rule.raise_after, wall)}; chosen for {aim}",
        "Remaining life": f"capped at {Duration(study.max_life, wall)}"
        if remaining
        else "not given, as too few failures support it",
    }
    return Findings(
        model=fit.model.id,
        jury=fit.jury,
        split_by=study.split_by,
        miss_cost=settings.miss_cost,
        failures=failures,
        chosen=chosen,
        threshold=records[id(contest.threshold)],
        single_neuron=records[id(contest.single_neuron)],
        records=list(records.values()),
        exposure=exposure,
        per="machine-month" if wall else f"{_COUNTS:,} counts of {manifest.life_unit}",
        lead=Duration(round(statistics.median(leads), 2), wall) if leads else None,
        importance=importance,
        charts=charts,
        timelines=machines.timelines(fit),
        facts=facts,
        notes=notes,
        age=study.judged.inputs[:, study.features.age].astype(float),
    )


def _record(entry: Entry, miss_cost: float) -> Record:
    alerts, counts = entry.alerts, entry.alerts.counts
    outcomes = counts["true"], counts["false"], counts["missed"]
    return Record(entry.contender, alerts.rule.raise_at, *outcomes, alerts.costs(miss_cost))


def _importance(fit: SeriesFit) -> dict[str, float]:
    """Each sensor's share of the reasons, over readings before failures, weighted by their risk."""
    study, rows = fit.study, np.flatnonzero(fit.jury.positive)
    rows = rows[:: len(rows) // _EXPLAINED + 1]
    shares = attribute(fit.model, study.judged_values[rows], study.judged.inputs[rows])[0]
    mean = np.average(shares, axis=0, weights=fit.contest.chosen.contender.risk[rows] + 1e-9)
    return {study.features.sensors[n]: float(mean[n]) for n in np.argsort(-mean)}
