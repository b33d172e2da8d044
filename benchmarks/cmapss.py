"""Remaining life and risk on NASA's C-MAPSS turbofans, with the default settings.

With --cross-validate no test file is opened: that is how the defaults are chosen.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.cmapss_fleets import fleet, scored, show, timed_fit
from edge.config.config import Config
from edge.core.clock import Duration
from edge.scorecard.scorecard import RATIOS
from trainer.backtest.evaluate import evaluate
from trainer.backtest.replay import engine_for
from trainer.fit.metrics import calibration_error
from trainer.fit.settings import Settings

HORIZON, CAP, WINDOW, FOLDS = 30, 125, 30, 5
CONTEXT = [f"setting_{number}" for number in (1, 2, 3)]
SIGNALS = CONTEXT + [f"sensor_{number}" for number in range(1, 22)]


def engines(path):
    rows = np.loadtxt(path)
    return [rows[rows[:, 0] == unit, 1:] for unit in np.unique(rows[:, 0])]


def train(units, seed):
    settings = Settings(Duration(HORIZON, False), Duration(CAP, False), seed)
    fit, seconds = timed_fit(fleet(units, SIGNALS, CONTEXT), settings)
    return fit.model, seconds


def last_cycles(model, units):
    return scored(model, fleet(units, SIGNALS))[np.cumsum([len(unit) for unit in units]) - 1]


def without(unit, signal):
    return np.where(np.arange(unit.shape[1]) == 1 + signal, np.nan, unit)


def rmse(scores, left, cap=CAP):
    return np.sqrt(np.mean((scores[:, 1] - np.minimum(left, cap)) ** 2))


def f1(said, left):
    return 2 * np.sum(said & (left <= HORIZON)) / (said.sum() + np.sum(left <= HORIZON))


def measure(model, units, left):
    """`left` is each unit's remaining life at its last row."""
    last = last_cycles(model, units)
    lacking = [last_cycles(model, [without(u, s) for u in units]) for s in range(len(SIGNALS))]
    every = scored(model, fleet(units, SIGNALS))
    truth = np.concatenate([u[-1, 0] - u[:, 0] + n for u, n in zip(units, left, strict=True)])
    covered = (every[:, 2] <= truth) & (truth <= every[:, 3])
    return {
        "RMSE": rmse(last, left),
        "RMSE, truth not capped": rmse(last, left, np.inf),
        "RMSE, last 30 cycles only": rmse(last_cycles(model, [u[-WINDOW:] for u in units]), left),
        "RMSE ratio, worst one signal missing": max(rmse(s, left) for s in lacking)
        / rmse(last, left),
        "F1, risk of 0.5 or more": f1(last[:, 0] >= 0.5, left),
        "F1, at the model's threshold": f1(last[:, 0] >= model.manifest.rule.raise_at, left),
        "interval coverage below the cap": covered[truth < CAP].mean(),
        "calibration error": calibration_error(every[:, 0], truth <= HORIZON, np.ones(len(truth))),
    }


def on_test_set(folder, name, seed):
    model, seconds = train(engines(folder / f"train_{name}.txt.gz"), seed)
    units, left = engines(folder / f"test_{name}.txt.gz"), np.loadtxt(folder / f"RUL_{name}.txt.gz")
    return measure(model, units, left) | {"training seconds": seconds}


def on_fold(folder, name, fold, risks):
    """Held-out engines are cut short at several points, as the test engines were.

    Adds to `risks` those of the whole held-out lives, each beside its label.
    """
    units, rng = engines(folder / f"train_{name}.txt.gz"), np.random.default_rng(fold)
    model, seconds = train([u for n, u in enumerate(units) if n % FOLDS != fold], fold)
    held = units[fold::FOLDS]
    cuts = [(u, n) for u in held for n in range(rng.integers(6, 16), min(len(u) - WINDOW, 160), 10)]
    history = fleet(held, SIGNALS)
    failing = np.concatenate([unit[-1, 0] - unit[:, 0] <= HORIZON for unit in held])
    risks.append((scored(model, history)[:, 0], failing))
    alerts = evaluate(engine_for(model, history, Config()), history, "failure_risk")["alert"]
    return {
        **measure(model, [unit[:-n] for unit, n in cuts], np.array([n for _, n in cuts])),
        **{f"alert {key}": alerts[key] for key in (*RATIOS, "median_lead")},
        "training seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds cmapss/")
    parser.add_argument("--sets", nargs="+", default=["FD001", "FD002"])
    parser.add_argument("--cross-validate", action="store_true")
    options = parser.parse_args()
    folder = options.data / "cmapss"
    for name in options.sets:
        if options.cross_validate:
            print(f"{name}, {FOLDS} folds")
            risks = []
            show([on_fold(folder, name, fold, risks) for fold in range(FOLDS)])
            risk, failing = map(np.concatenate, zip(*risks, strict=True))
            error = calibration_error(risk, failing, np.ones(len(risk)))
            print(f"  calibration error, all folds' whole lives together: {error:.3f}")
        else:
            print(f"{name} test set, 3 seeds")
            show([on_test_set(folder, name, seed) for seed in range(3)])


if __name__ == "__main__":
    main()
