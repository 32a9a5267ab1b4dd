import json
import os
import subprocess
import sys

import pytest

from benchmarks import harness
from tests.conftest import KEY
from tests.support import ROOT, command


def test_help_loads_none_of_the_science():
    script = "import sys, mlattice.cli.main, mlattice_train.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert {"numpy", "pymatgen", "pydantic", "fastapi"}.isdisjoint(loaded)


def test_predicting_spends_no_time_on_the_linear_algebra_of_scipy_and_leaves_it_usable():
    script = (
        "import sys; from mlattice.cli.main import main; main(['predict', 'KF'])\n"
        "assert 'scipy.linalg' not in sys.modules; import scipy.linalg.cython_blas"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_the_result_has_units_intervals_and_what_was_inferred():
    result = command("mlattice", "predict", "MgO", "Zz", "--top-k", 2)
    for part in ("Mg4O4", "inferred: crystal system and z", "Å³", "90% interval", "Fm-3m (225)"):
        assert part in result.stdout
    assert result.returncode == 1
    assert "'Zz' is not an element" in result.stderr


@pytest.mark.parametrize("formulas", [["ZnO"], ["Zz"], ["ZnO", "Zz", "GaN"]])
def test_a_service_gives_what_this_process_gives(server, predictor, formulas):
    options = ["--space-group", "P63mc", "-z", "2", "--json", "--url", server.url]
    lines = command("mlattice", "predict", *formulas, *options).stdout.splitlines()
    expected = predictor.predict_many({"formula": f, "space_group": 186, "z": 2} for f in formulas)
    assert list(map(json.loads, lines)) == expected


def test_a_service_that_is_down_gets_a_plain_message():
    result = command("mlattice", "predict", "MgO", "--url", f"127.0.0.1:{harness.free_port()}")
    assert result.returncode == 1
    assert "Cannot reach" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_key_comes_from_the_environment(locked_server):
    arguments = ("mlattice", "predict", "KF", "--url", locked_server.url)
    assert "MLATTICE_API_KEY" in command(*arguments).stderr
    assert "K4F4" in command(*arguments, env=os.environ | {"MLATTICE_API_KEY": KEY}).stdout
