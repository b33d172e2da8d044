"""The findings in plain words, with how sure they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, gammaincinv

from edge.core.arrays import Floats
from trainer.fit import metrics as measures
from trainer.report.results import Findings, Record

_TAILS = np.array([0.05, 0.95])
_LEAST_SKILL = 0.02  # of the way from guessing to perfect average precision
FEW_FAILURES = 30


@dataclass(frozen=True, slots=True)
class Figure:
    name: str
    value: str
    note: str


@dataclass(frozen=True, slots=True)
class Verdict:
    grade: str  # good, doubtful or bad
    headline: str
    figures: list[Figure]
    sentences: list[str]


def verdict_on(findings: Findings) -> Verdict:
    jury, chosen = findings.jury, findings.chosen
    draws = measures.resampled_precision(
        chosen.contender.risk, jury.positive, jury.weight, jury.group
    )
    area, chance = draws.T
    skilled = np.quantile((area - chance) / (1 - chance + 1e-9), 0.025) > _LEAST_SKILL
    low, high = np.quantile(area, _TAILS)
    rivals = {
        "the best single threshold": findings.threshold,
        "a single neuron": findings.single_neuron,
    }
    failures = chosen.true + chosen.missed
    sentences = [
        *findings.notes,
        *(_compare(chosen, rival, name) for name, rival in rivals.items() if rival is not chosen),
        f"Its average precision is {chosen.contender.precision:.2f} (likely {low:.2f} to "
        f'{high:.2f}), where guessing gives {jury.base_rate:.3f}. Saying "never fails" is '
        f"{1 - jury.base_rate:.1%} accurate, and catches nothing.",
    ]
    if by_age := _doubt_from_age(findings, area):
        sentences.append(by_age)
    if failures < FEW_FAILURES:
        sentences.append(f"With only {failures} failures to judge by, every figure here is rough.")
    caught = f"caught {chosen.true:,} of {failures:,} failures, with {_false_alerts(chosen)}"
    if not skilled:
        grade, headline = "bad", "has no skill: it cannot be told from guessing"
    elif chosen.cost >= findings.threshold.cost:
        grade, headline = "doubtful", f"is no better than a plain threshold: it {caught}"
    elif not _clearly_beats(chosen, findings.threshold):
        grade, headline = "doubtful", f"may be no better than a plain threshold: it {caught}"
    elif by_age:
        grade, headline = "doubtful", f"may be no better than going by age: it {caught}"
    else:
        grade, headline = "good", caught
    return Verdict(grade, f"This model {headline}.", _figures(findings), sentences)


def _doubt_from_age(findings: Findings, area: Floats) -> str | None:
    """Where lives are alike, age alone beats any threshold, with sensors that say nothing."""
    if findings.age is None:
        return None
    jury = findings.jury
    truth = jury.positive, jury.weight
    rival = measures.resampled_precision(findings.age, *truth, jury.group)[:, 0]
    if np.quantile(area - rival, _TAILS[0]) > 0:
        return None
    return (
        "A machine's age alone gives an average precision of "
        f"{measures.average_precision(findings.age, *truth):.2f}, so the sensors may add nothing."
    )


def _figures(findings: Findings) -> list[Figure]:
    chosen = findings.chosen
    rate, rates = chosen.false / findings.exposure, gammaincinv(chosen.false + 0.5, _TAILS)
    low, high = rates / findings.exposure * [bool(chosen.false), 1]
    figures = [
        share("Failures caught (recall)", chosen.true, chosen.missed),
        share("Alerts that were right (precision)", chosen.true, chosen.false),
        Figure(
            f"False alerts per {findings.per}",
            _rounded(rate),
            f"likely {_rounded(low)} to {_rounded(high)}",
        ),
    ]
    if findings.lead:
        note = f"{'' if findings.lead.wall else 'counts '}from alert to failure"
        figures.append(Figure("Median lead time", str(findings.lead), note))
    return figures


def share(name: str, right: int, wrong: int) -> Figure:
    if not right + wrong:
        return Figure(name, "n/a", "no cases")
    low, high = betaincinv(right + 0.5, wrong + 0.5, _TAILS)  # Jeffreys' interval
    span = f"likely {low if right else 0:.0%} to {high if wrong else 1:.0%}"
    return Figure(name, f"{right / (right + wrong):.0%}", f"{right:,} of {right + wrong:,}; {span}")


def _compare(chosen: Record, rival: Record, name: str) -> str:
    if rival.contender.name != name:
        name += f" ({rival.contender.name})"
    record = f"{name}, which caught {rival.true:,} with {_false_alerts(rival)}"
    if chosen.cost >= rival.cost:
        return f"It does not beat {record}."
    if _clearly_beats(chosen, rival):
        return f"It clearly beats {record}."
    return f"It did better than {record}, but by a margin that may be luck."


def _clearly_beats(chosen: Record, rival: Record) -> bool:
    saving = measures.redraws(len(chosen.costs)) @ (rival.costs - chosen.costs)
    return bool(np.quantile(saving, _TAILS[0]) > 0)


def _false_alerts(record: Record) -> str:
    return f"{record.false:,} false alert{'s' * (record.false != 1)}"


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"
