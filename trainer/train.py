"""`train`: fits a model, and writes it as one ONNX file."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from trainer.fit.series import fit_series
from trainer.fit.settings import Settings
from trainer.history.history import History
from trainer.output import replacing

__all__ = ["Settings", "train"]


def train(history: History, settings: Settings, out: Path) -> str:
    """Writes the model, and returns what to tell the user."""
    with threadpool_limits(1):
        model = fit_series(history, settings).model
    with replacing(out) as draft:
        draft.write_bytes(model.content)
    return f"Wrote {out} (model {model.id}): {model.manifest.network}. {model.manifest.held_out}"
