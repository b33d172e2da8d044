"""Lists every miss, early alert and false alert of the held-out lives, with what happened."""

import numpy as np

from edge.scorecard.alert_level import LONGEST_LEAD, WINDOW
from trainer.fit.grading import Mistake
from trainer.fit.timeseries import SeriesFit
from trainer.report.formatting import moment, percent, rough_span, span
from trainer.report.table import TextTable

_LEAST_LEAD = 0.1  # horizons


def mistake_tables(fit: SeriesFit) -> list[TextTable]:
    """One for each outcome that occurred, in order of time."""
    history, horizon = fit.dataset.history, fit.dataset.horizon
    window, longest = (span(n * horizon, history.clock.wall) for n in (WINDOW, LONGEST_LEAD))
    kinds = {
        "missed": (
            "Missed failures",
            "Failures that no alert gave enough warning of.",
            _why_missed,
        ),
        "early": (
            "Early alerts",
            f"These stayed open until a failure, which counts as caught, but came over {longest} "
            "before it: too soon to plan by.",
            _why_early,
        ),
        "false": (
            "False alerts",
            f"No failure came within {window} of the raise, or while the alert was open; or a "
            "check found no fault.",
            _why_false,
        ),
    }
    mistakes, tables = sorted(fit.alerts.mistakes, key=lambda m: (m.time, m.machine)), []
    for outcome, (title, caption, why) in kinds.items():
        when = "Failed" if outcome == "missed" else "Raised"
        rows = [
            (each.machine, moment(each.time, history), why(each, fit), each.note or "")
            for each in mistakes
            if each.outcome == outcome
        ]
        if rows:
            header = "Machine", when, "What happened", "Note"
            title = f"{title}: {len(rows):,}"
            tables.append(TextTable(header, rows, header[2:], title=title, caption=caption))
    return tables


def _why_missed(miss: Mistake, fit: SeriesFit) -> str:
    horizon, wall, rule = fit.dataset.horizon, fit.dataset.time_base.wall, fit.model.manifest.rule
    life = fit.dataset.lives[miss.life]
    if miss.lead is not None:
        when = f"only {span(miss.lead, wall)} before" if miss.lead else "at the moment of"
        least = span(_LEAST_LEAD * horizon, wall)
        return (
            f"Too late: the alert came {when} the failure. A catch needs {least} of warning, a "
            "tenth of the horizon."
        )
    if miss.time > life.end:
        return "No reading came between its last failure or repair and this failure."
    said = ["A fault was found before a breakdown."] if miss.found else []
    cleared = [e.cleared for e in fit.alerts.episodes[miss.life] if e.cleared is not None]
    if cleared := [time for time in cleared if time < miss.time]:
        said.append(f"An alert had cleared {rough_span(miss.time - cleared[-1], wall)} earlier.")
    start = max(miss.time - WINDOW * horizon, life.time[0])
    risk = fit.risks[miss.life][(life.time >= start) & (life.time <= miss.time)]
    before = f"the {rough_span(miss.time - start, wall)} "
    before += "that it was watched" if start == life.time[0] else "before"
    if np.isnan(risk).all():
        said.append(f"There was no reading to judge in {before}.")
    elif (peak := float(np.nanmax(risk))) < rule.raise_at:
        said.append(f"In {before}, the risk reached only {percent(peak)}.")
    else:
        needed = f"{percent(rule.raise_at)} for {span(rule.raise_after, wall)}"
        said.append(f"The risk reached {percent(peak)}, but too briefly: an alert needs {needed}.")
    return " ".join(said)


def _why_early(alert: Mistake, fit: SeriesFit) -> str:
    return f"The machine failed {rough_span(alert.lead or 0, fit.dataset.time_base.wall)} later."


def _why_false(alert: Mistake, fit: SeriesFit) -> str:
    life, wall = fit.dataset.lives[alert.life], fit.dataset.time_base.wall
    said, last = (
        f"Open for {rough_span(alert.open_for or 0, wall)}",
        fit.alerts.episodes[alert.life][-1],
    )
    if not life.ending:
        still_open = last.raised == alert.time and last.cleared is None
        return f"{said}, and still open when the data ends." if still_open else f"{said}."
    later = f"{rough_span(life.end - alert.time, wall)} after the raise"
    if life.failed:
        return f"{said}. The machine failed {later}."
    finding = ", and found no fault" if life.ending.fault_found is False else ""
    return f"{said}. A repair came {later}{finding}."
