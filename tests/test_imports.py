import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "edge": {"edge"},
    "trainer": {"trainer", "edge"},
    "simulator": {"simulator", "edge"},
}
SHELL = {"os", "pathlib", "socket", "sqlite3", "time", "logging", "paho"}


def imports(folder):
    sources = list((ROOT / folder).rglob("*.py"))
    assert sources
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {*plain, *(node.module for node in nodes if isinstance(node, ast.ImportFrom))}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    ours = {name.partition(".")[0] for name in imports(package)} & {*MAY_IMPORT, "forewarn"}
    assert ours == MAY_IMPORT[package]


@pytest.mark.parametrize("folder", ["edge/engine", "edge/scorecard"])
def test_the_engine_does_no_input_or_output(folder):
    names = imports(folder)
    assert not {name.partition(".")[0] for name in names} & SHELL
    assert not [name for name in names if name.startswith(("edge.store", "edge.mqtt", "edge.gate"))]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("forewarn.cli", {"numpy", "onnxruntime", "paho"}),
        ("edge.service.serve", {"sklearn", "duckdb", "onnx", "matplotlib"}),
    ],
)
def test_importing_brings_in_nothing_heavy(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())
