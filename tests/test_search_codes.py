import re
import subprocess
import sys
from collections import Counter
from itertools import islice

import pytest
from pymatgen.core import Composition
from pyxtal.lattice import Lattice
from pyxtal.symmetry import Group

from benchmarks import formulas
from benchmarks.seeds import held_out
from mlattice.crystal.systems import PARAMETERS
from tests.support import ROOT, SHARED, command, needs_shared

REQUEST = {"formula": "CaTiO3", "space_group": "Pnma"}


@pytest.fixture(scope="module")
def volume(client):
    return pytest.approx(client.post("/predict", json=REQUEST).json()["volume"], abs=1e-3)


def exported(client, code):
    return client.post(f"/export/{code}", json=REQUEST).text


def test_airss_gets_one_row_an_atom_and_their_volume(client, volume):
    text = exported(client, "airss")
    rows = text.split("%BLOCK POSITIONS_FRAC\n")[1].splitlines()[:-1]
    assert Counter(row.split()[0] for row in rows) == {"Ca": 4, "Ti": 4, "O": 12}
    assert float(re.search(r"#VARVOL=(\S+)", text)[1]) == volume
    assert "#NFORM=1\n" in text
    assert "#SPECIES" not in text


def test_cryspys_own_reader_takes_its_export(client, volume, tmp_path, monkeypatch):
    from cryspy.IO.read_input import ReadInput

    (tmp_path / "cryspy.in").write_text(exported(client, "cryspy"))
    monkeypatch.chdir(tmp_path)
    read = ReadInput()
    assert dict(zip(read.atype, read.nat, strict=True)) == {"Ca": 4, "Ti": 4, "O": 12}
    assert read.vol_mu == volume
    assert 0 < read.vol_sigma < read.vol_mu / 10


def test_uspex_gets_the_cells_volume_as_one_number(client, volume):
    blocks = dict(re.findall(r"% (\w+)\n(.*)\n% End", exported(client, "uspex")))
    assert (blocks["atomType"], blocks["numSpecies"]) == ("Ca Ti O", "4 4 12")
    assert float(blocks["Latticevalues"]) == volume


def test_calypso_gets_the_volume_of_the_atoms_that_it_lists(client, volume):
    keys = dict(line.split(" = ") for line in exported(client, "calypso").splitlines())
    assert (keys["NumberOfAtoms"], keys["NumberOfFormula"]) == ("4 4 12", "1 1")
    assert float(keys["Volume"]) == volume


def test_the_command_exports_what_the_service_does(client):
    result = command("mlattice", "predict", "CaTiO3", "--space-group", "62", "--export", "cryspy")
    assert result.stdout == exported(client, "cryspy")


def test_fractional_atoms_and_unknown_codes_are_refused(client):
    assert "whole atoms" in client.post("/export/airss", json={"formula": "Ni0.97O"}).text
    assert client.post("/export/vasp", json=REQUEST).status_code == 404


def accepted_by_pyxtal(predictor, texts):
    outcomes = []
    for text in texts:
        for cell in predictor.predict(text, z="auto", top_k=5)["candidates"]:
            group = Group(cell["space_group"])
            counts = [round(n) for n in Composition(cell["cell_formula"]).values()]
            given = [cell[name] for name in PARAMETERS]
            lattice = Lattice.from_para(*given, ltype=group.lattice_type)
            is_kept = list(lattice.get_para(degree=True)) == pytest.approx(given, abs=1e-3)
            outcomes.append(group.check_compatible(counts)[0] and is_kept)
    return sum(outcomes) / len(outcomes)


def test_pyxtal_accepts_the_candidates_of_made_up_formulas(predictor):
    assert accepted_by_pyxtal(predictor, islice(formulas.formulas(), 40)) >= 0.99


@needs_shared
def test_pyxtal_accepts_the_candidates_of_200_test_compounds(predictor):
    texts = [formula for formula, _ in held_out(str(SHARED / "mp_cells.csv.gz"), 200)]
    assert accepted_by_pyxtal(predictor, texts) >= 0.99


def test_the_example_builds_structures_from_a_running_service(server, tmp_path):
    from pymatgen.core import Structure

    script = [sys.executable, ROOT / "examples" / "pyxtal_seeds.py", "MgO"]
    subprocess.run([*script, "--url", server.url, "--out", tmp_path], check=True, timeout=600)
    structure = Structure.from_file(tmp_path / "1-Mg4O4-225.cif")
    assert structure.lattice.a == pytest.approx(4.21, rel=0.02)
