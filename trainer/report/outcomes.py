"""The tables that set the model beside other thresholds and simpler answers."""

from collections.abc import Sequence
from dataclasses import replace

from edge.core.clock import Duration
from edge.scorecard.alert_level import WINDOW
from trainer.fit.candidates import GradedCandidate, Selection
from trainer.report.formatting import percent, rough_span, span
from trainer.report.table import TextTable


def trade_table(
    options: Sequence[tuple[GradedCandidate, str]],
    chosen: GradedCandidate,
    horizon: Duration | None,
    caption: str,
) -> TextTable:
    """Each option comes with the setting that gives it. Of those that do the same, one is shown."""
    distinct = {}
    for graded, setting in options:
        outcome = tuple(_cells(graded, horizon).values())
        if graded is chosen or outcome not in distinct:
            distinct[outcome] = graded, setting
    options = sorted(distinct.values(), key=lambda option: option[0].threshold)
    rows = [
        {"Threshold": f"risk ≥ {percent(graded.threshold)}"}
        | _cells(graded, horizon)
        | {"Setting": "none: this model" if graded is chosen else setting}
        for graded, setting in options
    ]
    place = [graded for graded, _ in options].index(chosen)
    return _table(
        rows, place, f"A lower threshold catches more, and is wrong more often. {caption}"
    )


def baseline_table(selection: Selection, horizon: Duration | None, miss_cost: float) -> TextTable:
    chosen, rows = selection.chosen, []
    for graded in selection.graded:
        name = graded.candidate.name
        if graded is selection.plain_threshold:
            name = f"best single threshold: {name}"
        elif graded is chosen:
            name += ", this model"
        rows.append({"Model": name} | _cells(graded, horizon) | {"Cost": f"{graded.cost:,.0f}"})
    failures = chosen.caught + chosen.missed
    silent = replace(chosen, caught=0, missed=failures, early=0, false=0, time_in_alarm=0)
    never = _cells(replace(silent, lead=None, blind=None), horizon)
    rows.insert(0, {"Model": '"never fails"'} | never | {"Cost": f"{failures * miss_cost:,.0f}"})
    return _table(rows, 1 + selection.graded.index(chosen), cost_in_words(miss_cost, horizon))


def cost_in_words(miss_cost: float, horizon: Duration | None) -> str:
    said = f"Cost counts a false alert as 1 and a missed failure as {miss_cost:g}."
    if horizon:
        window = span(WINDOW * horizon.amount, horizon.wall)
        said += f" An alert that stays open past {window} adds 1 for each further {window}."
    return said


def _cells(graded: GradedCandidate, horizon: Duration | None) -> dict[str, str]:
    cells = {
        "Caught": f"{graded.caught:,}",
        "Caught by luck": f"{graded.blind.caught if graded.blind else 0:,.0f}",
        "Missed": f"{graded.missed:,}",
        "False alerts": f"{graded.false:,}",
    }
    if not horizon:
        return cells | {"Rows flagged": percent(graded.time_in_alarm)}
    return cells | {
        "Early alerts": f"{graded.early:,}",
        "Time in alarm": percent(graded.time_in_alarm),
        "Median lead": "n/a" if graded.lead is None else rough_span(graded.lead, horizon.wall),
    }


def _table(rows: list[dict[str, str]], chosen: int, caption: str) -> TextTable:
    cells = [list(row.values()) for row in rows]
    caption += ' "By luck" is what a blind alarm catches: the same alerts, at random.'
    return TextTable(list(rows[0]), cells, chosen=chosen, caption=caption)
