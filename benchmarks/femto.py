"""FEMTO's real bearings, one left out at a time, with every choice made without it."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.cmapss_fleets import fleet, scored, show, timed_fit
from edge.config.config import Config
from edge.core.clock import Duration
from edge.core.hysteresis import AlarmRule
from edge.core.time_base import TimeBase
from trainer.backtest.evaluate import evaluate
from trainer.backtest.replay import engine_for
from trainer.fit import metrics
from trainer.fit.folds import lives_of
from trainer.fit.grading import AlertGrader
from trainer.fit.settings import MISS_COST, Settings

HORIZON_S = 600
SIGNALS = [f"{axis}_{measure}" for axis in "hv" for measure in ("rms", "peak", "kurtosis")]


def bearings(path):
    rows = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    table = np.column_stack([rows[name] for name in ("elapsed_s", *SIGNALS)])
    return [table[rows["bearing"] == name] for name in np.unique(rows["bearing"])]


def precision_draws(scores, units):
    positive = np.concatenate([unit[-1, 0] - unit[:, 0] <= HORIZON_S for unit in units])
    bearing = np.repeat(np.arange(len(units)), [len(unit) for unit in units])
    held_out = scores, positive, np.ones(len(scores))
    draws = metrics.bootstrap_average_precision(*held_out, bearing)[:, 0]
    return metrics.average_precision(*held_out), draws


def plain_thresholds(units):
    """Prints the best of 100 levels on each signal, and returns that signal's readings."""
    history = fleet(units, SIGNALS)
    grader = AlertGrader(history, Config(), TimeBase(False, HORIZON_S, history.interval))
    lives, readings, tried = lives_of(history), history.readings.values.T, []
    for signal, column in enumerate(readings):
        scores = [life.values[:, signal] for life in lives]
        levels = np.quantile(column, np.linspace(0.999, 0.8, 100))
        trials = [(scores, AlarmRule(level, level, 0, HORIZON_S / 4)) for level in levels]
        tried += [(signal, *pair) for pair in zip(levels, grader.grade(lives, trials), strict=True)]
    costs = np.array([g.costs(MISS_COST) for _, _, g in tried])
    picks = (costs.sum(axis=1, keepdims=True) - costs).argmin(axis=0)
    chosen = [(tried[pick][2], held) for held, pick in enumerate(picks)]
    caught = sum(g.caught[held] for g, held in chosen)
    early, false = (sum(g.outcomes[o][held] for g, held in chosen) for o in ("early", "false"))
    print(f"threshold chosen without each bearing: {caught} caught, {early} early, {false} false")
    for least in range(len(units) - 3, len(units) + 1):
        enough = (g.counts for _, _, g in tried if g.caught.sum() >= least)
        fewest = min(counts["early"] + counts["false"] for counts in enough)
        print(f"fewest early and false alerts in hindsight, to catch {least}: {fewest}")
    signal, level, best = tried[costs.sum(axis=1).argmin()]
    print(f"best threshold in hindsight, {SIGNALS[signal]} >= {level:.3g}: {best.counts}")
    return readings[signal]


def run(units, seed, rival):
    counts, chosen, risks, seconds, in_alarm = Counter(), Counter(), [], [], []
    for held, unit in enumerate(units):
        others = fleet(units[:held] + units[held + 1 :], SIGNALS)
        fit, took = timed_fit(others, Settings(Duration(HORIZON_S, False), seed=seed))
        history = fleet([unit], SIGNALS)
        engine = engine_for(fit.model, history, Config())
        alerts = evaluate(engine, history, "failure_risk")["alert"]
        counts.update(caught=alerts["true"] + alerts["early"])
        counts.update(early=alerts["early"], false=alerts["false"])
        in_alarm.append(alerts["time_in_alarm"])
        chosen[fit.model.manifest.network] += 1
        risks.append(scored(fit.model, history)[:, 0])
        seconds.append(took)
    print(f"  seed {seed} chose {dict(chosen)}")
    area, draws = precision_draws(np.concatenate(risks), units)
    return {
        **counts,
        "time in alarm": np.average(in_alarm, weights=[len(unit) for unit in units]),
        "average precision": area,
        "  5% point, over bearings": np.quantile(draws, 0.05),
        "  95% point": np.quantile(draws, 0.95),
        "  less the threshold's, 5% point": np.quantile(draws - rival, 0.05),
        "  less the threshold's, 95% point": np.quantile(draws - rival, 0.95),
        "training seconds": np.mean(seconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds bearings/")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    units = bearings(options.data / "bearings/femto.csv")
    area, draws = precision_draws(plain_thresholds(units), units)
    print(f"its average precision: {area:.3f}, 90% within {np.quantile(draws, [0.05, 0.95])}")
    show([run(units, seed, draws) for seed in range(options.seeds)])


if __name__ == "__main__":
    main()
