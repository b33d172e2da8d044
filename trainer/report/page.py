"""Puts together the page of a model that was trained on failures."""

from trainer.report.charts import calibration_chart, precision_recall_chart
from trainer.report.outcomes import baseline_table
from trainer.report.promotion import Advice
from trainer.report.summary import Summary, TrainingResults
from trainer.report.template import render


def page_of(
    name: str, model: str, results: TrainingResults, summary: Summary, advice: Advice | None
) -> str:
    """A model with no skill gets no chart that would read meaning into its noise."""
    selection = results.selection
    charts = [precision_recall_chart(selection, results.noun, summary.skilled)]
    if summary.skilled:
        charts += [calibration_chart(selection), *results.charts]
    return render(
        "report/page.html",
        name=name,
        model=model,
        summary=summary,
        advice=advice,
        results=results,
        selection=selection,
        baselines=baseline_table(selection, results.horizon, results.miss_cost),
        charts=charts,
    )
