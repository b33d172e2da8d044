"""What validation found, and the same in plain words with how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, gammaincinv

from edge.core.arrays import Floats
from edge.core.clock import Duration
from edge.core.wording import counted
from trainer.fit.candidates import GradedCandidate, Selection
from trainer.fit.metrics import average_precision, bootstrap_average_precision, bootstrap_counts
from trainer.report.charts import Chart

_TAILS = np.array([0.05, 0.95])
_LEAST_SKILL = 0.02  # of the way from guessing to perfect average precision
FEW_FAILURES = 30


@dataclass(frozen=True, slots=True)
class TrainingResults:
    """In the same terms for histories and for independent rows."""

    selection: Selection
    failures: int
    exposure: float  # how much was watched, in units of `per`
    per: str
    importance: dict[str, float]  # by signal, the strongest first
    charts: list[Chart]
    facts: dict[str, str]
    # Independent rows have none of these.
    lead: Duration | None = None  # the median
    timelines: Sequence[Chart] = ()
    notes: Sequence[str] = ()
    age: Floats | None = None  # how long each validation row had been watched, on any scale


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    value: str
    note: str


@dataclass(frozen=True, slots=True)
class Summary:
    grade: str  # good, doubtful or bad
    headline: str
    figures: list[Figure]
    sentences: list[str]

    def __str__(self) -> str:
        width = max(len(figure.name) for figure in self.figures)
        figures = (f"  {f.name:<{width}}  {f.value:<6} ({f.note})" for f in self.figures)
        return "\n".join([self.headline, *figures, *self.sentences])


def summarise(results: TrainingResults) -> Summary:
    selection = results.selection
    rows, chosen, threshold = selection.validation, selection.chosen, selection.plain_threshold
    risk = chosen.candidate.risk
    area, chance = bootstrap_average_precision(risk, rows.positive, rows.weight, rows.group).T
    skilled = np.quantile((area - chance) / (1 - chance + 1e-9), 0.025) > _LEAST_SKILL
    low, high = np.quantile(area, _TAILS)
    rivals = {"the best single threshold": threshold, "a single neuron": selection.single_neuron}
    failures = chosen.caught + chosen.missed
    sentences = [
        *results.notes,
        *(_compare(chosen, rival, name) for name, rival in rivals.items() if rival is not chosen),
        f"Its average precision is {chosen.candidate.average_precision:.2f} (likely {low:.2f} "
        f'to {high:.2f}), where guessing gives {rows.base_rate:.3f}. Saying "never fails" is '
        f"{1 - rows.base_rate:.1%} accurate, and catches nothing.",
    ]
    if by_age := _doubt_from_age(results, area):
        sentences.append(by_age)
    if failures < FEW_FAILURES:
        sentences.append(f"With only {failures} failures to judge by, every figure here is rough.")
    false = counted(chosen.false, "false alert")
    caught = f"caught {chosen.caught:,} of {failures:,} failures, with {false}"
    if not skilled:
        grade, headline = "bad", "has no skill: it cannot be told from guessing"
    elif chosen.cost >= threshold.cost:
        grade, headline = "doubtful", f"is no better than a plain threshold: it {caught}"
    elif not _clearly_beats(chosen, threshold):
        grade, headline = "doubtful", f"may be no better than a plain threshold: it {caught}"
    elif by_age:
        grade, headline = "doubtful", f"may be no better than going by age: it {caught}"
    else:
        grade, headline = "good", caught
    return Summary(grade, f"This model {headline}.", _figures(results), sentences)


def _doubt_from_age(results: TrainingResults, area: Floats) -> str | None:
    """Where lives are alike, age alone beats any threshold, with sensors that say nothing."""
    if results.age is None:
        return None
    rows = results.selection.validation
    truth = rows.positive, rows.weight
    rival = bootstrap_average_precision(results.age, *truth, rows.group)[:, 0]
    if np.quantile(area - rival, _TAILS[0]) > 0:
        return None
    return (
        "A machine's age alone gives an average precision of "
        f"{average_precision(results.age, *truth):.2f}, so the sensors may add nothing."
    )


def _figures(results: TrainingResults) -> list[Figure]:
    chosen = results.selection.chosen
    rate, rates = chosen.false / results.exposure, gammaincinv(chosen.false + 0.5, _TAILS)
    low, high = rates / results.exposure * [bool(chosen.false), 1]
    likely = f"likely {_rounded(low)} to {_rounded(high)}"
    figures = [
        share("Failures caught (recall)", chosen.caught, chosen.missed),
        share("Alerts that were right (precision)", chosen.true, chosen.early + chosen.false),
        Figure(f"False alerts per {results.per}", _rounded(rate), likely),
    ]
    if results.lead:
        note = f"{'' if results.lead.wall else 'counts '}from alert to failure"
        figures.append(Figure("Median lead time", str(results.lead), note))
    return figures


def share(name: str, right: int, wrong: int) -> Figure:
    if not right + wrong:
        return Figure(name, "n/a", "no cases")
    low, high = betaincinv(right + 0.5, wrong + 0.5, _TAILS)  # Jeffreys' interval
    span = f"likely {low if right else 0:.0%} to {high if wrong else 1:.0%}"
    return Figure(name, f"{right / (right + wrong):.0%}", f"{right:,} of {right + wrong:,}; {span}")


def _compare(chosen: GradedCandidate, rival: GradedCandidate, name: str) -> str:
    if rival.candidate.name != name:
        name += f" ({rival.candidate.name})"
    record = f"{name}, which caught {rival.caught:,} with {counted(rival.false, 'false alert')}"
    if chosen.cost >= rival.cost:
        return f"It does not beat {record}."
    if _clearly_beats(chosen, rival):
        return f"It clearly beats {record}."
    return f"It did better than {record}, but by a margin that may be luck."


def _clearly_beats(chosen: GradedCandidate, rival: GradedCandidate) -> bool:
    saving = bootstrap_counts(len(chosen.costs)) @ (rival.costs - chosen.costs)
    return bool(np.quantile(saving, _TAILS[0]) > 0)


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"
