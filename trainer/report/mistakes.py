"""Lists every miss, early alert and false alert of the held-out lives, with what happened."""

import numpy as np

from edge.scorecard.alert_level import LONGEST_LEAD, WINDOW, shortest_lead
from trainer.fit.grading import Mistake
from trainer.fit.timeseries import SeriesFit
from trainer.report.formatting import moment, percent, rough_span, span
from trainer.report.table import TextTable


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
    horizon, wall = fit.dataset.horizon, fit.dataset.time_base.wall
    if miss.lead is not None:
        when = f"only {span(miss.lead, wall)} before" if miss.lead else "at the moment of"
        return (
            f"Too late: the alert came {when} the failure. A catch needs "
            f"{span(shortest_lead(horizon), wall)} of warning, a tenth of the horizon."
        )
    if miss.time > fit.dataset.lives[miss.life].end:
        return "No reading came between its last failure or repair and this failure."
    found = "A fault was found before a breakdown. " if miss.found else ""
    earlier = [e for e in fit.alerts.episodes[miss.life] if e.raised <= miss.time]
    if not earlier or (cleared := earlier[-1].cleared) is None:
        return found + _why_no_alert(miss, fit)
    said = f"{found}An alert had cleared {rough_span(miss.time - cleared, wall)} earlier."
    if miss.time - cleared > WINDOW * horizon:
        return f"{said} {_why_no_alert(miss, fit)}"
    window = span(WINDOW * horizon, wall)
    if miss.time - earlier[-1].raised > WINDOW * horizon:
        return f"{said} Once cleared, an alert counts only for {window} from its raise."
    return f"{said} It repeated the alert before it, whose {window} had run out."


def _why_no_alert(miss: Mistake, fit: SeriesFit) -> str:
    """In the window before the miss."""
    life, wall = fit.dataset.lives[miss.life], fit.dataset.time_base.wall
    start = max(miss.time - WINDOW * fit.dataset.horizon, life.time[0])
    risk = fit.risks[miss.life][(life.time >= start) & (life.time <= miss.time)]
    before = f"the {rough_span(miss.time - start, wall)} "
    before += "that it was watched" if start == life.time[0] else "before"
    if np.isnan(risk).all():
        return f"There was no reading to judge in {before}."
    peak, rule = float(np.nanmax(risk)), fit.model.manifest.rule
    if peak < rule.raise_at:
        return f"In {before}, the risk reached only {percent(peak)}."
    needed = f"{percent(rule.raise_at)} for {span(rule.raise_after, wall)}"
    return f"The risk reached {percent(peak)}, but too briefly: an alert needs {needed}."


def _why_early(alert: Mistake, fit: SeriesFit) -> str:
    return f"The machine failed {rough_span(alert.lead or 0, fit.dataset.time_base.wall)} later."


def _why_false(alert: Mistake, fit: SeriesFit) -> str:
    life, wall = fit.dataset.lives[alert.life], fit.dataset.time_base.wall
    last, open_for = fit.alerts.episodes[alert.life][-1], alert.open_for or 0
    said = [f"Open for {rough_span(open_for, wall)}."]
    if not life.ending and last.raised == alert.time and last.cleared is None:
        said.append("It is still open when the data ends.")
    window_end = alert.time + max(open_for, WINDOW * fit.dataset.horizon)
    during = (e for e in life.inspections if alert.time <= (e.time or 0) <= window_end)
    if any(inspection.fault_found is False for inspection in during):
        said.append("An inspection found no fault.")
    later = f"{rough_span(life.end - alert.time, wall)} after the raise"
    if life.failed:
        said.append(f"The machine failed {later}.")
    elif life.ending:
        finding = ", and found no fault" if life.ending.fault_found is False else ""
        said.append(f"A repair came {later}{finding}.")
    return " ".join(said)
