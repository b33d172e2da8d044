"""`train`: fits a model, and writes it as one ONNX file with its report beside it."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from edge.model.inference import Graph
from trainer.compare.compare import Current, compare
from trainer.fit.settings import Settings
from trainer.fit.tabular import fit_table
from trainer.fit.tabular_inputs import Cases
from trainer.fit.timeseries import fit_series
from trainer.history.history import History
from trainer.report import tabular as table
from trainer.report import timeseries as series
from trainer.report.page import page, summary
from trainer.report.promotion import advice_on
from trainer.report.summary import verdict_on
from trainer.support.atomic_write import write_model


def train(
    data: History | Cases, settings: Settings, out: Path, current: Current | None = None
) -> str:
    """Returns what to tell the user."""
    advice = None
    # The matrices are small, so threads only get in each other's way, and change the rounding.
    with threadpool_limits(1):
        if isinstance(data, History):
            fit = fit_series(data, settings)
            model: Graph = fit.model
            findings = series.findings_of(fit)
            advice = advice_on(compare(fit, current)) if current else None
        else:
            rows = fit_table(data, settings)
            model, findings = rows.model, table.findings_of(rows, settings.miss_cost)
        verdict = verdict_on(findings)
    said = [summary(findings, verdict)]
    if current and advice:
        said.append(f"\n{advice}\n")
        # A gateway may be watching that file, so only a better model takes its place.
        if out.resolve() == current.path.resolve() and not advice.switch:
            said.append(f"{out} is left as it was.")
            out = out.with_suffix(f".candidate{out.suffix}")
    return "\n".join([*said, write_model(model, page(out.name, findings, verdict, advice), out)])
