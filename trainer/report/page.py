"""Puts the findings on one page, and in a few lines for the terminal."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from trainer.report import curves
from trainer.report.advice import Advice
from trainer.report.findings import Findings
from trainer.report.verdict import Verdict


def page(name: str, findings: Findings, verdict: Verdict, advice: Advice | None = None) -> str:
    # Machine and signal names are the user's text, so everything is escaped.
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = jinja.from_string((files("trainer.report") / "page.html").read_text("utf-8"))
    charts = [curves.precision_recall(findings), curves.calibration(findings), *findings.charts]
    return template.render(
        name=name, findings=findings, verdict=verdict, advice=advice, charts=charts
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
