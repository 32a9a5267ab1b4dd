"""Nothing low imports something high, not even inside a function."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "app" / "mlattice"
SCIENCE = ["chemistry", "crystal", "model", "structures", "prediction"]
LAYERS = [
    {"errors", "limits"},
    {"jit"},
    {"chemistry", "crystal"},
    {"model", "schemas"},
    {"structures"},
    {"prediction"},
    {"screen"},
    {"web"},
    {"cli"},
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """What each part of the package imports: other parts, and libraries."""
    found = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported_names(path):
            name = name.replace("mlattice.Predictor", "mlattice.prediction")
            found[part] |= {name.removeprefix("mlattice.").split(".")[0]} - {part}
    return dict(found)


def test_each_layer_imports_only_lower_ones(imports):
    for height, layer in enumerate(LAYERS):
        not_lower = set().union(*LAYERS[height:])
        for part in layer:
            assert imports.get(part, set()).isdisjoint(not_lower), part
    TopologicalSorter(imports).prepare()  # raises if the other parts close a cycle


def test_serving_imports_neither_training_nor_the_checkout(imports):
    for part, names in imports.items():
        assert names.isdisjoint({"mlattice_train", "app", "benchmarks", "sklearn"}), part


def test_training_imports_nothing_that_only_a_checkout_has():
    for path in (ROOT / "training").rglob("*.py"):
        packages = {name.split(".")[0] for name in imported_names(path)}
        assert packages.isdisjoint({"app", "training", "benchmarks", "tests"}), path


@pytest.mark.parametrize("part", SCIENCE)
def test_the_science_knows_nothing_of_http_or_the_terminal(imports, part):
    assert imports[part].isdisjoint({"fastapi", "starlette", "httpx", "argparse", "tqdm"})


def test_serving_needs_no_pymatgen():
    script = (
        "import sys; sys.modules['pymatgen'] = None\n"  # makes its import fail
        "import mlattice.web.application, mlattice.screen.run\n"
        "predictor = mlattice.Predictor.load()\n"
        "print(predictor.predict('Na Cl', space_group='Fm-3m', top_k=2)['cell_formula'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"Na4Cl4\n"
