"""Checks which operators a model file uses, before onnxruntime sees it.

The gateway has no `onnx` package, and needs only a few fields of that schema.
"""

from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

from edge.core.errors import UserError
from edge.core.protobuf_schema import Outline, message_class

# Plain arithmetic on tensors: no loops, no subgraphs, nothing that reads a file.
ALLOWED = {
    *("Abs", "Add", "Div", "Exp", "Log", "Max", "Min", "Mul", "Neg", "Sqrt", "Sub"),
    *("Clip", "Greater", "Relu", "Sigmoid", "Softplus", "Tanh", "Where"),
    *("Gemm", "MatMul", "ReduceMean", "ReduceSum"),
    *("Cast", "Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze"),
}

# Field numbers from onnx.proto.
_SCHEMA: Outline = {
    "Model": {"graph": (7, "Graph[]"), "functions": (25, "Opaque[]")},
    "Graph": {"node": (1, "Node[]"), "initializer": (5, "Tensor[]"), "sparse": (15, "Opaque[]")},
    "Node": {"op_type": (4, "bytes"), "domain": (7, "bytes")},
    "Tensor": {"external_data": (13, "Opaque[]")},
    "Opaque": {},
}


def check_operators(content: bytes) -> None:
    try:
        model = _model_type().FromString(content)
    except DecodeError:
        model = None
    if model is None or not model.graph:
        raise UserError("it is not an ONNX file, or is cut short; copy or train it again")
    for graph in model.graph:
        if model.functions or graph.sparse or any(t.external_data for t in graph.initializer):
            raise UserError(
                "it has functions, or sparse or external weights, which are not allowed"
            )
        for node in graph.node:
            name = b".".join(filter(None, (node.domain, node.op_type))).decode(errors="replace")
            if name not in ALLOWED:
                raise UserError(
                    f"it uses the operator {name!r:.80}, which is not allowed; "
                    "make a model with `forewarn train`"
                )


@cache
def _model_type() -> Any:
    return message_class(_SCHEMA, "Model")
