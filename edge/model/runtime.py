"""Loads a model file, and runs it on batches with onnxruntime."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Floats, Singles
from edge.errors import UserError
from edge.model.features import Features
from edge.model.manifest import parse_manifest
from edge.model.operators import check_operators

MAX_BYTES = 64 << 20
INPUT, RISK, LIFE = "features", "risk", "remaining_life"
_ROWS_PER_RUN = 1024  # keeps the layers' activations in cache


class Model:
    def __init__(self, content: bytes) -> None:
        """From bytes, so that the id covers all that runs, and no other file can be read."""
        self.content = content
        self.id = hashlib.sha256(content).hexdigest()[:12]
        check_operators(content)
        try:
            self._session = _open_session(content)
            self.manifest = parse_manifest(self._session.get_modelmeta().custom_metadata_map)
            self.has_life = LIFE in {output.name for output in self._session.get_outputs()}
            self.features = Features(self.manifest.features)
            trial, _ = self.predict(np.zeros((2, self.features.width), np.float32))
        except UserError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"it does not run ({error}); copy or train it again") from None
        if np.isnan(trial).any():
            raise UserError("it gives no finite risk for an ordinary reading; train it again")

    def predict(self, features: Singles) -> tuple[Floats, Floats | None]:
        """Risk, and remaining life's estimate, low and high. NaN for what is not finite."""
        risk, life = np.empty(len(features)), np.empty((len(features), 3))
        outputs = [RISK, LIFE] if self.has_life else [RISK]
        for start in range(0, len(features), _ROWS_PER_RUN):
            rows = slice(start, start + _ROWS_PER_RUN)
            results = self._session.run(outputs, {INPUT: features[rows]})
            risk[rows] = results[0].ravel()
            if self.has_life:
                life[rows] = results[1]
        # A sigmoid turns an infinite input into a confident answer, so look at the inputs too.
        unsound = ~np.isfinite(risk + np.einsum("ij->i", features))
        risk[unsound] = life[unsound] = np.nan
        return np.clip(risk, 0, 1), life if self.has_life else None


def load_model(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"it is over the limit of {MAX_BYTES >> 20} MB")
        return Model(content)
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"cannot use the model {path}: {error}") from None


def _open_session(content: bytes) -> Any:
    # Both are read when onnxruntime starts, so they are set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["ORT_LOAD_CONFIG_FROM_MODEL"] = "0"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # A pool of threads spins between batches, and costs a whole core.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised; this keeps them from being printed too
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
