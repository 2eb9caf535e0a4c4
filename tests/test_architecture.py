"""Imports go one way, and the decisions have no effects."""

import ast

import pytest

from tests.support.needs import ROOT

LIGHT = ("executor.protocol", "executor.gpus")
LAYERS = (
    "model",
    "definitions",
    "scheduling",
    "store",
    "clusters",
    "simulation",
    "service",
    "api",
    "daemon",
    "cli",
)
EFFECTS = (
    "asyncio",
    "logging",
    "os",
    "pathlib",
    "requests",
    "socket",
    "subprocess",
    "threading",
    "time",
)


def imports(folder):
    """Each file and a name that it imports."""
    files = [path for path in (ROOT / folder).rglob("*.py") if "_bundled" not in path.parts]
    assert files
    for path in files:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, prefix + alias.name) for alias in node.names)


def test_the_executor_never_imports_the_framework():
    assert not [each for each in imports("executor") if each[1].startswith("framework")]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_those_below_it_and_the_executors_light_parts(layer):
    allowed = (*LIGHT, *(f"framework.{below}" for below in LAYERS[: LAYERS.index(layer) + 1]))
    ours = [
        each
        for each in imports(f"framework/{layer}")
        if each[1].startswith(("framework", "executor"))
    ]
    assert not [each for each in ours if not each[1].startswith(allowed)]


def test_scheduling_has_no_io_threads_or_clock():
    assert not [
        each for each in imports("framework/scheduling") if each[1].split(".")[0] in EFFECTS
    ]
