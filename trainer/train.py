"""`train`: fits the networks on the engine's own features, and writes one ONNX file."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from sklearn.neural_network import MLPClassifier, MLPRegressor

from edge.clock import Duration
from edge.engine.alarm import Rule
from edge.engine.engine import Engine
from edge.engine.rows import join
from edge.engine.runs import Runs
from edge.engine.timeline import Pace
from edge.errors import UserError
from edge.model.features import Features, Recipe
from edge.model.manifest import METADATA_KEY, Manifest
from edge.model.runtime import INPUT, LIFE, RISK, Model
from edge.scorecard.readings import POSITIVE
from trainer.history.history import History
from trainer.output import replacing
from trainer.playback import play

_MIN_FAILURES = 3


@dataclass(frozen=True, slots=True)
class Settings:
    horizon: Duration
    max_life: Duration | None = None
    seed: int = 0


def train(history: History, settings: Settings, out: Path) -> str:
    """Writes the model, and returns what to tell the user."""
    horizon, readings = settings.horizon.amount, history.readings
    max_life = settings.max_life.amount if settings.max_life else 4 * horizon
    failures = sum(event.kind == "failure" for event in history.events)
    if failures < _MIN_FAILURES:
        raise UserError(f"too few failures: {failures}, and training needs {_MIN_FAILURES}")
    pace = Pace(history.clock.wall, horizon, history.interval)
    engine = Engine([], pace)
    steps = list(play(engine, history, "reading"))
    rows = join([step.settled.rows.where(step.running) for step in steps])
    runs = Runs(rows.machine, np.concatenate([step.runs.fresh for step in steps]))
    recipe = Recipe(
        readings.signals,
        tuple(np.nanmean(rows.values, axis=0).tolist()),
        tuple((np.nanstd(rows.values, axis=0) + 1e-6).tolist()),
        (horizon / 10, horizon / 3, horizon),
        horizon,
    )
    features = Features(recipe)
    inputs = features.update(rows, runs, np.zeros((len(readings.names), features.memory_width)))
    labels = engine.scorecard.labels(rows.track, rows.time)
    place = engine.scorecard.lives.locate(rows.track, rows.time)
    left = np.where(place.failed, np.minimum((place.ends - rows.time) / max_life, 1), 1)
    chance = np.where(left < 1, 1, 0.2) * 20_000 / np.where(left < 1, 1, 0.2).sum()
    used = (labels <= POSITIVE) & np.isfinite(inputs[:, 0])
    used &= np.random.default_rng(settings.seed).random(len(rows)) < chance
    mean, spread = inputs[used].mean(axis=0), inputs[used].std(axis=0) + 1e-3
    standard = (inputs[used] - mean) / spread
    options = {"hidden_layer_sizes": (64, 32), "max_iter": 15, "random_state": settings.seed}
    with warnings.catch_warnings(action="ignore"):
        risk = MLPClassifier(**options).fit(standard, labels[used] == POSITIVE)
        life = MLPRegressor(**options).fit(standard, left[used])

    weights: dict[str, Any] = {"mean": mean, "spread": spread, "zero": 0, "one": 1}
    weights["cap"] = np.full((1, 3), max_life / history.clock.life_unit)
    node = helper.make_node
    nodes = [node("Sub", [INPUT, "mean"], ["centred"]), node("Div", ["centred", "spread"], ["x"])]
    for name, network in (("r", risk), ("l", life)):
        source = "x"
        for k, (w, b) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
            weights |= {f"{name}w{k}": w, f"{name}b{k}": b}
            nodes.append(node("Gemm", [source, f"{name}w{k}", f"{name}b{k}"], [f"{name}{k}"]))
            if k < 2:
                nodes.append(node("Relu", [f"{name}{k}"], [source := f"{name}a{k}"]))
    nodes += [node("Sigmoid", ["r2"], [RISK]), node("Clip", ["l2", "zero", "one"], ["share"])]
    nodes.append(node("Mul", ["share", "cap"], [LIFE]))
    graph = helper.make_graph(
        nodes,
        "forewarn",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [None, features.width])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (RISK, LIFE)],
        [numpy_helper.from_array(np.asarray(v, np.float32), k) for k, v in weights.items()],
    )
    onnx_model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    manifest = Manifest(
        columns=history.columns,
        pace=pace,
        life_unit="h" if pace.wall else history.columns.time or "",
        max_life=max_life,
        rule=Rule(0.5, 0.25, horizon / 30, horizon / 4),
        features=recipe,
    )
    helper.set_model_props(onnx_model, {METADATA_KEY: msgspec.json.encode(manifest).decode()})
    model = Model(onnx_model.SerializeToString())
    with replacing(out) as draft:
        draft.write_bytes(model.content)
    return f"Wrote {out} (model {model.id})."
