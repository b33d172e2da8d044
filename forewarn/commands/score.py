import json
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.errors import UserError
from forewarn.commands.history import Source, reads_history
from forewarn.commands.options import AsJson, ModelFile
from forewarn.commands.train import LabelColumn, check_labels


@reads_history
def score(
    model_file: ModelFile,
    source: Source,
    out: Annotated[Path, Option("--out", metavar="CSV", help="The file to write.")],
) -> None:
    """Write each reading's risk, remaining life and open alerts."""
    from edge.model.runtime import TableModel, any_model, load
    from trainer.fit.cells import values_for
    from trainer.output import protect
    from trainer.playback import engine_for
    from trainer.score import write_row_scores, write_scores

    protect([model_file, *source.files], out)
    model = load(model_file, any_model)
    if isinstance(model, TableModel):
        risk = model.risk(values_for(source.table(), model.manifest.features.inputs))
        rows = write_row_scores(
            risk, source.config.alerts.raise_at or model.manifest.threshold, out
        )
    else:
        history = source.load(model=model.manifest)
        rows = write_scores(engine_for(model, history, source.config), history, out)
    print(f"Wrote {rows:,} rows to {out}.")


@reads_history
def evaluate(
    model_file: ModelFile,
    source: Source,
    as_json: AsJson = False,
    kind: Annotated[str, Option("--kind", help="The kind of alert to grade.")] = "failure_risk",
    alerts: Annotated[
        Path | None, Option("--alerts", metavar="CSV", help="List each episode and its outcome.")
    ] = None,
    label_column: LabelColumn = None,
) -> None:
    """Grade a model's alerts on a history: precision, recall and lead time."""
    from edge.alerts import FAILURE_RISK
    from edge.clock import Clock
    from edge.model.runtime import TableModel, any_model, load
    from trainer import evaluate as grading
    from trainer.fit.cells import labels_of, values_for
    from trainer.output import protect
    from trainer.playback import engine_for

    check_labels(source, label_column)
    protect([model_file, *source.files], alerts)
    model = load(model_file, any_model)
    if isinstance(model, TableModel):
        if not label_column or alerts or kind != FAILURE_RISK:
            raise UserError(
                f"{model_file} is a model of independent rows: it is graded by --label-column, "
                "and has no episodes for --alerts and no other --kind"
            )
        table, clock = source.table(), Clock(wall=False)
        risk = model.risk(values_for(table, model.manifest.features.inputs))
        threshold = source.config.alerts.raise_at or model.manifest.threshold
        results = grading.evaluate_rows(risk, labels_of(table, label_column), threshold)
    elif label_column:
        raise UserError(
            f"{model_file} follows machines over time, and --label-column is for independent "
            "rows; give --events, --failure-column or --run-to-failure"
        )
    else:
        history = source.load(model=model.manifest)
        engine, clock = engine_for(model, history, source.config), history.clock
        results = grading.evaluate(engine, history, kind)
        if alerts:
            grading.write_alerts(engine, alerts)
    print(json.dumps(results, indent=2) if as_json else grading.summary(results, clock))
