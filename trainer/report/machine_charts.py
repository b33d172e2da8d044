"""The charts that follow machines through time."""

from collections.abc import Sequence

import numpy as np

from edge.core.arrays import Floats
from edge.core.rows import Rows
from edge.core.segments import Segments
from edge.scorecard.alert_level import OUTCOMES
from trainer.fit.timeseries import SeriesFit
from trainer.report import curves
from trainer.report.chart import Axis, Chart

_STORIES = {"true": "caught", "missed": "missed", "false": "a false alert"}
_LIVES_PER_STORY = 2
_SHOWN_HORIZONS = 12
_STEPS_PER_HORIZON, _HEALTHY_HORIZONS, _DRIFTING_HORIZONS = 8, 3, 2


def life_against_truth(fit: SeriesFit) -> Chart:
    assert fit.life is not None and fit.fitted.remaining
    judged, cap, unit = fit.study.judged, fit.fitted.remaining.cap, fit.model.manifest.life_unit
    below = judged.failed & (judged.left < fit.study.cap)
    truth, (estimate, low, high) = judged.left[below] / fit.study.cap * cap, fit.life[below].T
    error, covered = np.mean((estimate - truth) ** 2) ** 0.5, (low <= truth) & (truth <= high)
    chart = Chart(
        "Remaining life against truth",
        f"Held-out readings below the cap: the error is {error:,.1f} {unit} (RMS), and the 80% "
        f"interval, which was fitted to them, covers {covered.mean():.0%}.",
        Axis(f"true remaining life ({unit})", 0, cap),
        Axis(f"estimate ({unit})", 0, cap),
    )
    parts = np.array_split(np.argsort(truth), min(20, len(truth)))
    at, middle, lows, highs = np.array(
        [[np.median(column[part]) for part in parts] for column in (truth, estimate, low, high)]
    )
    chart.band(at, lows, highs, "first", "usual interval")
    chart.dots(truth, estimate, "first")
    chart.line([0, cap], [0, cap], "guide")
    chart.line(at, middle, "ink", "median")
    return chart


def timelines(fit: SeriesFit) -> list[Chart]:
    """The first lives with each outcome, so that the bad is shown beside the good."""
    outcomes = fit.contest.chosen.alerts.outcomes
    stories: dict[int, str] = {}
    for outcome in _STORIES:
        lives = np.flatnonzero(outcomes[:, OUTCOMES.index(outcome)]).tolist()
        untold = [life for life in lives if life not in stories]
        stories |= dict.fromkeys(untold[:_LIVES_PER_STORY], outcome)
    return [_timeline(fit, life, outcome) for life, outcome in stories.items()]


def _timeline(fit: SeriesFit, number: int, outcome: str) -> Chart:
    study, entry, manifest = fit.study, fit.contest.chosen, fit.model.manifest
    life, episodes = study.lives[number], entry.alerts.episodes.get(number, [])
    risk = fit.contest.risk[fit.grader.starts[number] : fit.grader.starts[number + 1]]
    span, end = _SHOWN_HORIZONS * study.horizon, life.end
    if outcome == "false":
        end = min(end, episodes[0].raised + span / 2)
    start, unit = max(end - span, life.time[0]), manifest.clock.life_unit
    ending = "it failed" if life.failed else "it was repaired" if life.ending else "the data ends"
    chart = Chart(
        f"{study.history.readings.names[life.machine]}: {_STORIES[outcome]}",
        f"Zero is {manifest.clock.show(life.end)}, when {ending}.",
        Axis(manifest.life_unit, (start - life.end) / unit, (end - life.end) / unit),
        Axis("held-out risk", 0, 1),
        height=170,
    )
    for episode in episodes:
        times = episode.raised, life.end if episode.cleared is None else episode.cleared
        if times[1] >= start and times[0] <= end:
            open_for = [(time - life.end) / unit for time in times]
            chart.box(open_for, [0, 1], "risk", 0.2, "alert open")
    shown = (life.time >= start) & (life.time <= end)
    chart.line([chart.x.low, chart.x.high], [manifest.rule.raise_at] * 2, "guide", "threshold")
    chart.line((life.time[shown] - life.end) / unit, risk[shown], "first", "risk")
    return chart


def drift_map(fit: SeriesFit, names: Sequence[str]) -> list[Chart]:
    """Asks the model about imagined machines that drift from health to each point of the map."""
    study, features = fit.study, fit.model.features
    if len(names) < 2:
        return []
    pair = [features.sensors.index(name) for name in names]
    contexts, values = features.corrector.contexts, study.judged_values[::5]
    running = ~features.scaler.stopped(values)
    standard = features.scaler.standardise(values[running] if running.any() else values)
    usual = standard[:, [np.nan_to_num(standard**2, nan=100).sum(axis=0).argmin()]]
    expected = features.corrector.correct(usual)[1]

    def readings(change: Floats) -> Floats:
        """Under the usual conditions, with the sensors this far from healthy."""
        context = np.repeat(usual[:contexts], len(change), axis=1)
        sensors = expected.level + expected.noise * change.T
        return features.scaler.restore(np.vstack([context, sensors]))

    healthy, columns = readings(np.zeros((1, len(features.sensors))))[0], np.add(pair, contexts)

    def risk_at(points: Floats) -> Floats:
        age = np.arange(0, _HEALTHY_HORIZONS + _DRIFTING_HORIZONS, 1 / _STEPS_PER_HORIZON)
        drift = ((age - _HEALTHY_HORIZONS) / (age[-1] - _HEALTHY_HORIZONS)).clip(0, 1)
        machine, state = np.arange(len(points)), np.zeros((len(points), features.state_width))
        for when, share in zip(age * study.horizon, drift, strict=True):
            now = np.tile(healthy, (len(points), 1))
            if share:
                now[:, contexts:] = np.nan  # the features fill in how the others follow
                now[:, columns] = healthy[columns] + share * (points - healthy[columns])
            rows = Rows(machine, machine, np.full(len(now), when), features.spec.signals, now)
            inputs = features.update(rows, Segments(machine), state)
        return fit.model.predict(inputs)[0]

    inputs, units = study.judged.inputs, fit.model.manifest.units
    cases = readings((inputs[:, features.readings] - inputs[:, features.baselines]).astype(float))
    caption = (
        "The risk of an average machine, in usual conditions, that drifts steadily to each point "
        "over two horizons, as its other signals follow. Dots are real readings, so adjusted."
    )
    labels = [f"{name} ({units[name]})" if name in units else name for name in names]
    return [curves.decision_map(labels, cases[:, columns], fit.jury.positive, risk_at, caption)]
