"""`train`: fits a model, and writes it as one ONNX file with its report beside it."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from trainer.fit.cells import Cases
from trainer.fit.series import fit_series
from trainer.fit.settings import Settings
from trainer.fit.table import fit_table
from trainer.history.history import History
from trainer.output import replacing
from trainer.report import series, table
from trainer.report.page import page, summary
from trainer.report.verdict import verdict_on


def train(data: History | Cases, settings: Settings, out: Path) -> str:
    """Returns what to tell the user."""
    # The matrices are small, so threads only get in each other's way, and change the rounding.
    with threadpool_limits(1):
        if isinstance(data, History):
            fit = fit_series(data, settings)
            content, findings = fit.model.content, series.findings_of(fit)
        else:
            rows = fit_table(data, settings)
            content, findings = rows.model.content, table.findings_of(rows, settings.miss_cost)
        verdict = verdict_on(findings)
    with replacing(out) as model, replacing(report_path(out)) as report:
        report.write_text(page(out.name, findings, verdict), "utf-8", errors="replace")
        model.write_bytes(content)
    wrote = f"Wrote {out} (model {findings.model}) and its report, {report_path(out)}."
    return f"{summary(findings, verdict)}\n{wrote}"


def report_path(model: Path) -> Path:
    return model.with_name(f"{model.name if model.suffix == '.html' else model.stem}.html")
