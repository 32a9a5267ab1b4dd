import json

import pytest
from pymatgen.analysis.structure_matcher import StructureMatcher
from pymatgen.core import Structure

from mlattice.cli.main import _parser
from mlattice.structures.formats import to_poscar
from mlattice.structures.recasting import from_reply, in_cell_of
from tests.support import command

EXACT = StructureMatcher(ltol=1e-3, stol=1e-3, angle_tol=0.01, scale=False)


@pytest.fixture
def run(server, tmp_path, capsys):
    """The command against the running service, in this process: its status and two streams."""

    def run(*arguments):
        line = ["structures", *map(str, arguments), "-o", str(tmp_path), "--url", server.url]
        parsed = _parser().parse_args(line)
        return parsed.run(parsed), *capsys.readouterr()

    return run


def files(folder):
    return {path.name: path.read_text() for path in sorted(folder.iterdir()) if path.is_file()}


def test_files_are_ranked_and_the_same_from_a_service(run, tmp_path):
    arguments = ["Zz", "ZnS", "-n", 2, "--format", "POSCAR"]
    local = command("mlattice", "structures", *arguments, "-o", tmp_path / "new" / "folder")
    status, out, err = run(*arguments)
    assert status == local.returncode == 1
    assert "Zz: 'Zz' is not an element" in err
    assert err == local.stderr
    assert list(files(tmp_path)) == ["ZnS-1.vasp", "ZnS-2.vasp"]
    assert files(tmp_path) == files(tmp_path / "new" / "folder")
    for line, name in zip(out.splitlines(), files(tmp_path), strict=True):
        group = Structure.from_file(tmp_path / name).get_space_group_info()[1]
        assert line.startswith(str(tmp_path / name))
        assert f"({group}), probability" in line


def test_the_options_of_predict_reach_the_request(run, predictor):
    _, out, _ = run("GaN", "--space-group", "P63mc", "-z", 2, "--target", "dft", "--json")
    request = {"formula": "GaN", "space_group": 186, "z": 2, "target": "dft"}
    assert json.loads(out) == predictor.answer_structures(request)


def test_names_are_plain_and_distinct_in_any_letter_case(run, tmp_path):
    run("Mg(OH)2", "TiO₂", "TiO2", "TiO2", "CoSi", "COSi", "../NaCl", "-n", 1)
    names = set(files(tmp_path))
    assert {"Mg_OH_2-1.cif", "TiO2-1.cif", "TiO2_v2-1.cif", "CoSi-1.cif"} <= names
    assert len({name.lower() for name in names}) == len(names) <= 6


def test_no_file_is_replaced_unasked(run, tmp_path):
    (tmp_path / "KF-2.cif").write_text("mine")
    status, _, err = run("KF", "KI", "-n", 2)
    assert status == 1
    assert "--force" in err
    assert list(files(tmp_path)) == ["KF-2.cif", "KI-1.cif", "KI-2.cif"]
    assert files(tmp_path)["KF-2.cif"] == "mine"
    assert run("KF", "-n", 2, "--force")[0] == 0
    assert files(tmp_path)["KF-2.cif"].startswith("data_")


def test_shared_sites_are_written_only_as_cif(run, tmp_path):
    status, _, err = run("Mg0.93Fe0.07O", "--format", "res")
    assert (status, files(tmp_path)) == (1, {})
    assert "Use the format cif" in err
    assert run("Mg0.93Fe0.07O")[0] == 0
    structure = Structure.from_file(tmp_path / "Mg0_93Fe0_07O-1.cif")
    assert structure.composition.get_atomic_fraction("Fe") == pytest.approx(0.035, abs=1e-5)


def test_a_formula_that_fits_no_type_is_sent_to_the_candidates(run, tmp_path):
    status, _, err = run("Li17Zr5P11S29")
    assert (status, files(tmp_path)) == (1, {})
    assert "candidate cells" in err


def test_seeds_of_a_search_all_have_the_atoms_of_its_export(run, tmp_path):
    _, _, err = run("OZn", "--search-z", 3, "--format", "poscar")
    assert "No cell of it holds 6 atoms" in err  # wurtzite's smallest has 4
    assert {tuple(text.splitlines()[5:7]) for text in files(tmp_path).values()} == {("Zn O", "3 3")}
    assert "the limit is" in run("ZnO", "--search-z", 10**9)[2]


@pytest.mark.parametrize("formula", ["Cr2O3", "MgZn2", "MgAl2O4", "ZrO2"])
def test_a_reply_and_its_simulation_cells_are_the_structure_of_its_cif(predictor, formula):
    structures = predictor.answer_structures({"formula": formula, "count": 3})["structures"]
    assert structures
    for structure in structures:
        crystal, expected = from_reply(structure), Structure.from_str(structure["cif"], "cif")
        assert len(crystal.to_pymatgen()) == len(expected)
        n_atoms = 2 * len(expected.get_primitive_structure(tolerance=1e-3))
        written = Structure.from_str(to_poscar(in_cell_of(crystal, n_atoms)), "poscar")
        assert len(written) == n_atoms
        assert EXACT.fit(written, expected)
