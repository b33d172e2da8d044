import json
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.errors import UserError
from forewarn.commands.history import Source, reads_history
from forewarn.commands.options import AsJson, ModelFile


@reads_history
def score(
    model_file: ModelFile,
    source: Source,
    out: Annotated[Path, Option("--out", metavar="CSV", help="The file to write.")],
) -> None:
    """Write each reading's risk, remaining life and open alerts."""
    from edge.model.runtime import load_model
    from trainer.output import protect
    from trainer.playback import engine_for
    from trainer.score import write_scores

    protect([model_file, *source.files], out)
    model = load_model(model_file)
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
) -> None:
    """Grade a model's alerts on a history: precision, recall and lead time."""
    from edge.model.runtime import load_model
    from trainer import evaluate as grading
    from trainer.output import protect
    from trainer.playback import engine_for

    if not source.labels:
        raise UserError(
            "say where the failures are: --events, --failure-column or --run-to-failure"
        )
    protect([model_file, *source.files], alerts)
    model = load_model(model_file)
    history = source.load(model=model.manifest)
    engine = engine_for(model, history, source.config)
    results = grading.evaluate(engine, history, kind)
    if alerts:
        grading.write_alerts(engine, alerts)
    print(json.dumps(results, indent=2) if as_json else grading.summary(results, history.clock))
