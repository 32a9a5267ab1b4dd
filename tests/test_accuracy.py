"""The shipped model against measured cells. Those typed here are model-labelled."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest

from benchmarks.formulas import formulas
from mlattice_train.answers import Answers
from mlattice_train.scoring import calibration_error, cell_errors
from mlattice_train.table import read_tables
from tests.support import SHARED, needs_shared

# The space group, a and c at room temperature.
FAMILIAR = {
    "NaCl": (225, 5.640, 5.640), "KCl": (225, 6.293, 6.293), "LiF": (225, 4.027, 4.027),
    "MgO": (225, 4.212, 4.212), "CaO": (225, 4.811, 4.811), "CaF2": (225, 5.463, 5.463),
    "CeO2": (225, 5.411, 5.411), "Al": (225, 4.050, 4.050), "Cu": (225, 3.615, 3.615),
    "Ni": (225, 3.524, 3.524), "Au": (225, 4.078, 4.078), "Fe": (229, 2.867, 2.867),
    "W": (229, 3.165, 3.165), "Na": (229, 4.291, 4.291), "Mg": (194, 3.209, 5.211),
    "Si": (227, 5.431, 5.431), "Ge": (227, 5.658, 5.658), "GaAs": (216, 5.653, 5.653),
    "InP": (216, 5.869, 5.869), "GaN": (186, 3.189, 5.185), "ZnO": (186, 3.250, 5.207),
    "Al2O3": (167, 4.759, 12.991), "SnO2": (136, 4.737, 3.186), "CsCl": (221, 4.123, 4.123),
    "WS2": (194, 3.153, 12.323), "Bi2Se3": (166, 4.143, 28.636), "KTaO3": (221, 3.988, 3.988),
    "CaWO4": (88, 5.243, 11.376), "FeS2": (205, 5.418, 5.418), "MgAl2O4": (227, 8.083, 8.083),
}  # fmt: skip


def test_familiar_compounds_get_their_room_temperature_cell_from_the_bare_formula(predictor):
    cells = predictor.predict_many(list(FAMILIAR))
    found = {c["formula"]: (c["predicted_space_group"], c["a"], c["c"]) for c in cells}
    wrong = {
        formula: found[formula]
        for formula, (group, *edges) in FAMILIAR.items()
        if found[formula][0] != group or found[formula][1:] != pytest.approx(edges, rel=0.015)
    }
    assert len(wrong) <= 2, wrong


@pytest.mark.parametrize(
    ("formula", "polymorphs"),
    [
        ("TiO2", {(136, 2), (141, 4)}),
        ("SiC", {(216, 4), (186, 6)}),
        ("CdS", {(216, 4), (186, 2)}),
        ("CaCO3", {(167, 6), (62, 4)}),
    ],
)
def test_candidates_list_the_known_polymorphs(predictor, formula, polymorphs):
    found = predictor.predict(formula, top_k=10)["candidates"]
    assert len(found) == 10
    assert polymorphs <= {(cell["space_group"], cell["z"]) for cell in found}


@pytest.mark.parametrize("target", ["measured", "dft"])
@pytest.mark.parametrize("compounds", [FAMILIAR, [*islice(formulas(1), 100)]], ids=["known", "new"])
def test_volume_per_atom_hardly_depends_on_z(predictor, compounds, target):
    cells = predictor.predict_many(
        {"formula": formula, "z": z, "target": target}
        for formula in compounds
        for z in (1, 2, 4, 7, 16)
    )
    volumes = np.reshape([cell["volume_per_atom"] for cell in cells], (-1, 5))
    ratios = dict(zip(compounds, volumes.max(axis=1) / volumes.min(axis=1), strict=True))
    unstable = {formula: ratio for formula, ratio in ratios.items() if ratio > 1.2}
    assert len(unstable) <= 0.07 * len(compounds), unstable


def test_errors_follow_their_definitions():
    true = np.array([[10, 10, 10, 90, 90, 90, 1000]] * 2, float)
    cells = np.array([[10.4, 10, 10.2, 90, 94, 90, 1100], [10, 10.1, 10.6, 90, 90, 90, 1000]])
    assert list(cell_errors(cells, true).values()) == [2, 1.5, 0.217, 50, 5]
    assert calibration_error(np.array([0.9, 0.9, 0.2, 0.2]), np.array([1, 0, 0, 0])) == 0.3


@needs_shared
def test_the_measured_cells_that_it_was_fitted_on_are_recalled(predictor, tmp_path):
    """Its scores on unseen cells are in its manifest. This guards the way from table to reply."""
    cells = pd.read_csv(SHARED / "measured_cells.csv.gz", keep_default_na=False)
    sample = cells[cells["split"] == "train"].sample(1500, random_state=0)
    sample.to_csv(tmp_path / "sample.csv", index=False)
    rows = read_tables([str(tmp_path / "sample.csv")], print)
    answers = Answers(predictor, rows, "space_group", with_z=True)
    scores = cell_errors(answers.cells, answers.true)
    assert scores["cells"] >= 0.99 * len(sample)
    assert scores["median_edge_error_percent"] <= 0.2
    assert scores["hits_percent"] >= 93
