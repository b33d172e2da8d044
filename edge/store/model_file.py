"""Reads models from their files."""

from collections.abc import Callable
from pathlib import Path

from edge.config.config import Config
from edge.core.errors import UserError
from edge.engine.pipeline import Pipeline, pipeline_for
from edge.model.inference import MAX_BYTES, Model, machine_model


def load_pipeline(config: Config) -> Pipeline:
    models = {path: load(path, machine_model) for path in config.model_files}
    return pipeline_for(config, lambda table: models[table.model] if table.model else None)


def load_model(path: Path) -> Model:
    return load(path, Model)


def load[Loaded](path: Path, make: Callable[[bytes], Loaded]) -> Loaded:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"it is over the limit of {MAX_BYTES >> 20} MB")
        return make(content)
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"cannot use the model {path}: {error}") from None
