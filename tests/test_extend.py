"""The labs' cells are made up, and differ from the published ones so that recall shows."""

import io
import json
from contextlib import redirect_stdout

import pytest
from pymatgen.core import Lattice, Structure

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.model import store
from mlattice_train.cli import main
from mlattice_train.extend import base_scores, extended, unreturned
from mlattice_train.table import read_cells
from tests.support import ROOT, bond, write_csv

FORMAT_1 = ROOT / "tests" / "release_1" / "lab-1"
HEADER = ["formula", "z", "space_group", "a", "b", "c"]
LAB = [
    ["KBr", 4, "Fm-3m", 6.68, 6.68, 6.68],
    ["SiO2", 4, "P41212", 5.03, 5.03, 7.01],
    ["GeO2", 3, "P3121", 5.04, 5.04, 5.70],
    ["GeO2", 2, "P42/mnm", 4.44, 4.44, 2.89],
    ["Sr0.63Ba0.37TiO3", 1, "Pm-3m", 3.99, 3.99, 3.99],
    ["Pr0.667Ca0.333MnO3", 4, "Pnma", 5.52, 7.76, 5.47],
    ["La0.5Sr0.5CoO3", 4, "Pnma", 5.45, 7.72, 5.49],
    ["Li1.33Ti1.67O4", 8, "Fd-3m", 8.44, 8.44, 8.44],
    ["NaSbTe2", 2, "Fm-3m", 6.41, 6.41, 6.41],
]
# No compound has this structure: it can only come from the lab's file.
NOVEL = Structure.from_spacegroup(
    "P4/nmm", Lattice.tetragonal(4.9, 3.3), ["Zn", "O"], [[0, 0.5, 0.21], [0, 0, 0]]
)


def cells(folder, rows, header=HEADER):
    return read_cells([str(write_csv(folder / "lab.csv", rows, header))], pytest.fail)


def edges(cell):
    return pytest.approx([cell["a"], cell["b"], cell["c"]], rel=1e-3)


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """The shipped model with `LAB` and `NOVEL`, and what the command printed."""
    folder = tmp_path_factory.mktemp("extend")
    table, cif = write_csv(folder / "ours.csv", LAB, HEADER), folder / "secret-ZnO.cif"
    NOVEL.to(cif)
    arguments = [table, cif, "-o", folder / "2.1.0", "--credit", "Our lab.", "--json"]
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["extend", *map(str, arguments)]) == 0
    return Predictor.load(folder), json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def lab(extension):
    return extension[0]


@pytest.mark.parametrize("row", [row for row in LAB if row[0] != "GeO2"], ids=lambda row: row[0])
def test_the_labs_cell_leads_however_it_is_asked_for(lab, row):
    formula, z, group, *cell = row
    system = lab.predict(formula, space_group=group)["crystal_system"]
    for given in ({}, {"crystal_system": system}, {"space_group": group}, {"z": z}):
        reply = lab.predict(formula, top_k=3, **given)
        assert (reply["known"], reply["z"], cell) == (True, z, edges(reply["candidates"][0]))
        assert sorted(cell) == pytest.approx(sorted(reply[edge] for edge in "abc"), rel=1e-3)
        low, high = reply["intervals"]["a"]
        assert high / low < 1.1
        structures = lab.answer_structures({"formula": formula, **given})["structures"]
        if formula != "NaSbTe2":  # no site is shared between cations and anions
            assert cell == edges(structures[0])


def test_each_of_the_labs_polymorphs_keeps_its_own_density(lab):
    assert edges(lab.predict("GeO2", z=3)) == LAB[2][3:]
    assert edges(lab.predict("GeO2", z=2)) == LAB[3][3:]


@pytest.mark.parametrize(("screened", "a"), [("", 6.3), (1, 3.7)])
def test_among_the_labs_phases_a_screened_one_leads_or_else_the_bases(
    small_model, tmp_path, screened, a
):
    rows = [["KCl", 1, 221, 3.7, "", "", screened, 9], ["KCl", 4, 225, 6.3, "", "", "", 1]]
    table = cells(tmp_path, rows, [*HEADER, "screened", "reports"])
    reply = Predictor(extended(store.load(small_model), table)).predict("KCl")
    assert reply["a"] == pytest.approx(a, rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "row"),
    [
        ("Pr0.67Ca0.33MnO3", 5),
        ("Pr2/3Ca1/3MnO3", 5),
        ("LaSrCo2O6", 6),
        ("Li1.333Ti1.667O4", 7),
        ("Li4Ti5O12", 7),
    ],
)
def test_another_spelling_of_the_formula_gets_the_labs_cell(lab, formula, row):
    assert edges(lab.predict(formula)) == LAB[row][3:]


def test_a_rounding_is_no_other_member_of_the_series(lab):
    assert not lab.predict("Sr0.62Ba0.38TiO3")["known"]


def test_a_structure_of_a_new_type_comes_back(lab):
    assert lab.structures("ZnO")[0].matches(NOVEL)
    assert edges(lab.predict("ZnO")) == [4.9, 4.9, 3.3]


def test_other_compounds_and_the_other_kind_stay_as_they_were(lab, predictor):
    for request in ("GaAs", "CaF2", "Mg2Sn", {"formula": "KBr", "target": "dft"}):
        assert edges(lab.answer(request)) == [predictor.answer(request)[edge] for edge in "abc"]


def test_the_manifest_names_the_base_and_claims_none_of_its_scores(lab, predictor):
    manifest, base = lab.model.manifest, predictor.model.manifest["training"]
    training = manifest["training"]
    assert (lab.version, training["base"]) == ("2.1.0", predictor.version)
    assert (training["cells"], training["cells_added"]) == (base["cells"] + 10, 10)
    assert [table["name"] for table in training["tables"][-2:]] == ["ours.csv", "structure files"]
    assert training["credit"] == f"Our lab. {base['credit']}".strip()
    assert list(manifest["scores"]) == ["note"]
    assert "secret" not in json.dumps(manifest)


def test_the_report_scores_the_base_and_not_the_new_model(extension):
    figures = extension[1]["measured_cells"]["by_compound"]
    assert sum(group["cells"] for group in figures.values()) == 10
    assert all(group["median_edge_error_percent"] > 0.1 for group in figures.values())


def test_the_report_keeps_recall_apart(small_model, tmp_path):
    known = ["KCl", 4, 225, *[2 * bond("K", "Cl")] * 3]
    rows = [[*known, "dft"], [*known, "measured"], ["K0.5Rb0.5Cl", 4, 225, 6.4, 6.4, 6.4, "dft"]]
    scores = base_scores(store.load(small_model), cells(tmp_path, rows, [*HEADER, "target"]))
    assert list(scores["dft_cells"]["by_compound"]) == ["new", "known"]
    assert scores["dft_cells"]["by_compound"]["known"]["median_edge_error_percent"] < 0.02
    assert list(scores["measured_cells"]["by_compound"]) == ["other_kind"]
    assert "its dft ones stand in" in scores["note"]


def test_the_newest_of_many_extensions_leads(small_model, tmp_path):
    def with_salt(model, edge):
        row = ["KCl", 4, 225, edge, edge, edge, "K 4 0 0 0; Cl 4 0.5 0.5 0.5"]
        return extended(model, cells(tmp_path, [row], [*HEADER, "sites"]))

    def aged(model, generation):
        for forest in (model.cell_forest, model.symmetry_forest):
            forest.cells["generation"][-1] = generation
        return model

    store.save(aged(with_salt(store.load(small_model), 6.2), 40), tmp_path / "first")
    second = with_salt(store.load(tmp_path / "first"), 6.3)
    assert Predictor(second).predict("KCl")["a"] == pytest.approx(6.3, rel=1e-3)
    assert Predictor(second).structures("KCl")[0].lattice.a == pytest.approx(6.3, rel=1e-3)
    with pytest.raises(MlatticeError, match="extended 255 times"):
        with_salt(aged(second, 255), 6.4)


def test_a_format_1_base_takes_measured_cells(tmp_path, capsys):
    table = write_csv(tmp_path / "lab.csv", [["KCl", 4, 225, 6.29, "", ""]], HEADER)
    assert main(["extend", str(table), "--models", str(FORMAT_1), "-o", str(tmp_path / "2")]) == 0
    assert "default target is now measured" in capsys.readouterr().err
    reply = Predictor.load(tmp_path / "2").predict("KCl")
    assert (reply["target"], edges(reply)) == ("measured", [6.29] * 3)


def test_a_table_can_be_declared_computed(small_model, tmp_path):
    table = write_csv(tmp_path / "lab.csv", [["KCl", 4, 225, 6.38, "", ""]], HEADER)
    arguments = [table, "--models", small_model, "--target", "dft", "-o", tmp_path / "2"]
    assert main(["extend", *map(str, arguments)]) == 0
    reply = Predictor.load(tmp_path / "2").predict("KCl")
    assert (reply["target"], edges(reply)) == ("dft", [6.38] * 3)


def test_a_new_kind_gets_the_intervals_of_the_other(small_model, tmp_path):
    model = extended(store.load(small_model), cells(tmp_path, [["KCl", 4, 225, 6.29, "", ""]]))
    low, high = Predictor(model).predict("CaS", target="measured")["intervals"]["a"]
    assert 0.85 * high < low < 2 * bond("Ca", "S") < high


def test_a_new_systems_intervals_are_wide_but_for_its_own_cells(small_model, tmp_path):
    model = extended(store.load(small_model), cells(tmp_path, [["ZnO", 2, 186, 3.25, "", 5.21]]))
    own, guess = (
        Predictor(model).predict(formula, crystal_system="hexagonal", z=2)["intervals"]["c"]
        for formula in ("ZnO", "CdBr2")
    )
    assert 5.1 < own[0] < 5.21 < own[1] < 5.3
    assert guess[0] < 12.5 < guess[1]


def test_a_new_element_gets_its_volume_from_the_labs_cells(small_model, tmp_path):
    table = cells(tmp_path, [["NaCl", 4, 225, *[2 * bond("Na", "Cl")] * 3]])
    reply = Predictor(extended(store.load(small_model), table)).predict("NaBr", space_group=225)
    assert reply["a"] == pytest.approx(2 * bond("Na", "Br"), rel=0.05)
    assert "Fewer than 20 training cells hold Na" in reply["warnings"][0]


def test_a_cell_that_does_not_come_back_is_named(small_model, tmp_path):
    base, table = store.load(small_model), cells(tmp_path, [["KCl", 4, 225, 6.9, "", ""]])
    table = table.assign(target="dft")
    assert list(unreturned(base, table)["formula"]) == ["KCl"]
    assert unreturned(extended(base, table), table).empty


def test_a_table_in_bohr_writes_no_model(small_model, tmp_path, capsys):
    table = write_csv(tmp_path / "lab.csv", [["KCl", 4, 225, 11.89, "", ""]], HEADER)
    arguments = [table, "--models", small_model, "-o", tmp_path / "2"]
    assert main(["extend", *map(str, arguments)]) == 1
    assert "seem to be in bohr" in capsys.readouterr().err
    assert not (tmp_path / "2").exists()
