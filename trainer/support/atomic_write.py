"""Output files appear whole or not at all: a gateway may be watching the path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.core.errors import UserError
from edge.model.inference import Graph


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write, which replaces `path` if no exception is raised."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            yield path  # a pipe or a device, such as /dev/stdout
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def protect(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuses an output that is a folder, or that would overwrite an input."""
    for output in filter(None, outputs):
        if output.is_dir():
            raise UserError(f"{output} is a folder; name the file to write")
        if any(output.resolve() == path.resolve() for path in inputs):
            raise UserError(f"{output} is also an input; write to another file")


def write_model(model: Graph, report: str, out: Path) -> str:
    with replacing(out) as model_file, replacing(report_path(out)) as report_file:
        report_file.write_text(report, "utf-8", errors="replace")
        model_file.write_bytes(model.content)
    return f"Wrote {out} (model {model.id}) and its report, {report_path(out)}."


def report_path(model: Path) -> Path:
    return model.with_name(f"{model.name if model.suffix == '.html' else model.stem}.html")
