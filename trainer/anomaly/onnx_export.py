"""Writes fitted baselines as one ONNX graph, which looks up a machine's by its number."""

import msgspec
from onnx import TensorProto, helper, numpy_helper

from edge.core.errors import UserError
from edge.detectors.anomaly.layout import Tables, model_columns
from edge.model.inference import CONDITIONS, MACHINE, MAX_BYTES, SIGNALS, NormalModel
from edge.model.manifest import METADATA_KEY, NormalManifest


def export(tables: Tables, manifest: NormalManifest) -> NormalModel:
    signal, condition = model_columns(tables)
    parts = {SIGNALS: tables.signals[..., signal], CONDITIONS: tables.conditions[..., condition]}
    graph = helper.make_graph(
        [helper.make_node("Gather", [f"all_{name}", MACHINE], [name]) for name in parts],
        "normal",
        [helper.make_tensor_value_info(MACHINE, TensorProto.INT64, ["machines"])],
        [
            helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["machines", *table.shape[1:]])
            for name, table in parts.items()
        ],
        [numpy_helper.from_array(table, f"all_{name}") for name, table in parts.items()],
    )
    # The oldest versions that will do, so that any runtime opens it.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(manifest).decode()})
    content = model.SerializeToString()
    if len(content) > MAX_BYTES:
        raise UserError(
            f"the model would be over the limit of {MAX_BYTES >> 20} MB; train one for each group "
            "of machines, or leave signals out with --ignore"
        )
    return NormalModel(content, manifest)
