"""Puts the findings on one page, and in a few lines for the terminal."""

from trainer.report import curves
from trainer.report.promotion import Advice
from trainer.report.results import Findings
from trainer.report.summary import Verdict
from trainer.report.template import render


def page(name: str, findings: Findings, verdict: Verdict, advice: Advice | None = None) -> str:
    charts = [curves.precision_recall(findings), curves.calibration(findings), *findings.charts]
    return render(
        "trainer.report",
        "page.html",
        name=name,
        findings=findings,
        verdict=verdict,
        advice=advice,
        charts=charts,
    )


def summary(findings: Findings, verdict: Verdict) -> str:
    width = max(len(figure.name) for figure in verdict.figures)
    return "\n".join(
        [
            f"Model: {findings.chosen.contender.name}, validated by {findings.split_by}.",
            verdict.headline,
            *(f"  {f.name:<{width}}  {f.value:<6} ({f.note})" for f in verdict.figures),
            *verdict.sentences,
        ]
    )
