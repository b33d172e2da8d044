import json
import os

import numpy as np
import onnx
import pytest

from edge.core.errors import UserError
from edge.store.model_file import load_model


def with_manifest(model, **changes):
    entry = model.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | changes)


def with_nan_weights(model):
    for tensor in model.graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        if array.dtype == np.float32 and array.ndim > 1:
            tensor.CopyFrom(onnx.numpy_helper.from_array(array * np.nan, tensor.name))


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda m: m.ClearField("metadata_props"), "no Forewarn manifest"),
        (lambda m: with_manifest(m, format=99), "model format 99"),
        (lambda m: with_manifest(m, rule=None), "manifest is damaged"),
        (lambda m: setattr(m.graph.node[0], "op_type", "Loop"), "'Loop', which is not allowed"),
        (lambda m: setattr(m.graph.node[0], "domain", "com.microsoft"), "com.microsoft"),
        (lambda m: m.graph.initializer[0].external_data.add(key="location"), "external"),
        (lambda m: m.graph.node.pop(0), "does not run"),
        (with_nan_weights, "no finite risk"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(plant, tmp_path, spoil, said):
    model = onnx.load(plant.model)
    spoil(model)
    (path := tmp_path / "bad.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match=f"bad.onnx.*{said}"):
        load_model(path)


def test_no_part_of_a_model_file_loads(plant, tmp_path):
    whole = plant.model.read_bytes()
    for length in np.linspace(0, len(whole) - 1, 40, dtype=int):
        (path := tmp_path / "half.onnx").write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"half\.onnx"):
            load_model(path)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_an_input_that_is_not_finite_gets_no_score(plant, value):
    model = load_model(plant.model)
    features = np.zeros((2, model.features.width), np.float32)
    features[1, 0] = value
    assert np.isnan(model.predict(features)[0]).tolist() == [False, True]


def test_telemetry_is_off(plant, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    load_model(plant.model)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
