import re
import shlex
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from pymatgen.core import Composition, Structure
from pyxtal.lattice import Lattice
from pyxtal.symmetry import Group

from benchmarks import formulas
from benchmarks.search import __main__ as benchmark
from benchmarks.search.relaxation import Relaxed
from examples.pyxtal_seeds import starts
from mlattice.crystal.systems import PARAMETERS
from tests.support import ROOT, SHARED, command, needs_shared, until

REQUEST = {"formula": "CaTiO3", "space_group": "Pnma", "z": 4}


@pytest.fixture(scope="module")
def cell(client):
    return client.post("/predict", json=REQUEST).json()


@pytest.fixture(scope="module")
def volume(cell):
    return pytest.approx(cell["volume"], abs=1e-3)


def exported(client, code, request=REQUEST):
    return client.post(f"/export/{code}", json=request).raise_for_status().text


def airss_atoms(text):
    rows = text.split("%BLOCK POSITIONS_FRAC\n")[1].splitlines()[:-1]
    return Counter(row.split()[0] for row in rows)


def airss_keys(text):
    return dict(re.findall(r"^#(\w+)=(.*)", text, re.MULTILINE))


def matrix(text):
    return np.loadtxt(text.splitlines(), ndmin=2)


def test_airss_gets_one_row_an_atom_and_their_volume(client, volume):
    text = exported(client, "airss")
    assert airss_atoms(text) == {"Ca": 4, "Ti": 4, "O": 12}
    keys = airss_keys(text)
    assert float(keys.pop("VARVOL")) == volume
    least, *pairs = keys.pop("MINSEP").split()
    assert (len(pairs), pairs[-1]) == (6, f"O-O={least}")
    assert keys == {"NFORM": "1", "SYMMNO": "62"}


def test_airss_builds_in_the_predicted_cell_only_where_the_group_is_given(client, cell):
    block = re.search(r"%BLOCK LATTICE_ABC\n(.*\n.*)\n#FIX\n", exported(client, "airss"))[1]
    assert matrix(block).ravel() == pytest.approx([cell[name] for name in PARAMETERS], abs=1e-4)
    assert "#FIX" not in exported(client, "airss", {"formula": "CaTiO3"})


def test_no_line_is_longer_than_buildcell_reads(client):
    text = exported(client, "airss", {"formula": "TiVCrMnFeCoNiCuZnAlO10", "z": 1})
    assert max(map(len, text.splitlines())) < 400
    assert float(airss_keys(text)["MINSEP"]) > 0.5


def test_cryspys_own_reader_takes_its_export(client, volume, tmp_path, monkeypatch):
    from cryspy.IO.read_input import ReadInput

    (tmp_path / "cryspy.in").write_text(
        exported(client, "cryspy", REQUEST | {"space_group": "Pbnm"})
    )
    monkeypatch.chdir(tmp_path)
    read = ReadInput()
    assert dict(zip(read.atype, read.nat, strict=True)) == {"Ca": 4, "Ti": 4, "O": 12}
    assert read.vol_mu == volume
    assert 0 < read.vol_sigma <= read.vol_mu / 4
    assert read.spgnum == (62,)
    assert 1.2 < read.mindist[1][2] < 1.8  # Ti–O bonds are near 1.95 Å


def test_cryspy_builds_rock_salt_from_an_export_with_its_centred_group(
    client, tmp_path, monkeypatch
):
    from cryspy.IO.read_input import ReadInput
    from cryspy.RS.rs_gen import RandomStructureGenerator

    request = {"formula": "KBr", "space_group": "Fm-3m", "z": 4}
    (tmp_path / "cryspy.in").write_text(exported(client, "cryspy", request))
    monkeypatch.chdir(tmp_path)
    read = ReadInput()
    assert read.nat == (1, 1)
    assert 4 * read.vol_mu == pytest.approx(6.6**3, rel=0.1)
    assert RandomStructureGenerator(read).generate(0).get_space_group_info()[1] == 225


def test_uspex_gets_the_cells_volume_as_one_number(client, volume):
    text = exported(client, "uspex")
    blocks = dict(re.findall(r"% (\w+)\n([^%]*)\n% End", text))
    assert (blocks["atomType"], blocks["numSpecies"]) == ("Ca Ti O", "4 4 12")
    assert float(blocks["Latticevalues"]) == volume
    assert blocks["symmetries"] == "62"
    assert np.array_equal(matrix(blocks["IonDistances"]) > 0, np.triu(np.ones((3, 3))))


def test_calypso_gets_the_volume_of_the_atoms_that_it_lists(client, volume):
    text = exported(client, "calypso")
    keys = dict(re.findall(r"(\w+) = (.*)", text))
    assert (keys["NumberOfAtoms"], keys["NumberOfFormula"]) == ("4 4 12", "1 1")
    assert float(keys["Volume"]) == volume
    assert keys["SpeSpaceGroup"] == "62 62"
    distances = matrix(re.search(r"@DistanceOfIon\n([^@]*)@End", text)[1])
    assert distances.shape == (3, 3)
    assert np.array_equal(distances, distances.T)


@pytest.mark.parametrize(
    ("request_", "bare", "atoms"),
    [
        ({"formula": "Ge", "z": 2}, "Ge", 2),
        ({"formula": "Ge7"}, "Ge", 7),
        ({"formula": "Ti", "z": 102}, "Ti", 102),  # whose cell reads like a mistyped oxide
        ({"formula": "Ca2Si2N2O2"}, "Ca1 Si1 N1 O1", 8),  # which reduces to a word
        ({"formula": "K6Cl6"}, "KCl", 12),
        ({"formula": "Mg(OH)2", "z": 7}, "Mg(OH)2", 35),
        ({"formula": "Ba0.6Sr0.4TiO3", "z": 5}, "Ba0.6Sr0.4TiO3", 25),
    ],
)
def test_any_simulation_cell_gets_the_ambient_volume(client, predictor, request_, bare, atoms):
    text = exported(client, "airss", request_)
    assert airss_atoms(text).total() == atoms
    ambient = predictor.predict(bare, z="auto")["volume_per_atom"]
    assert float(airss_keys(text)["VARVOL"]) == pytest.approx(atoms * ambient, abs=1e-3)


def test_an_alloy_is_exported_with_whole_atoms(client):
    atoms = airss_atoms(exported(client, "airss", {"formula": "TiZrHfNbTa"}))
    assert len(atoms) == 5
    assert len(set(atoms.values())) == 1


def test_a_group_that_needs_shared_sites_is_left_out_with_a_warning(client):
    text = exported(client, "airss", {"formula": "K0.5Rb0.5Cl", "space_group": 225, "z": 4})
    assert airss_atoms(text) == {"K": 2, "Rb": 2, "Cl": 4}
    assert "SYMMNO" not in text
    assert "share sites" in text.splitlines()[0]


@pytest.mark.parametrize(
    ("code", "mark"), [("airss", "##"), ("cryspy", "#"), ("uspex", "%"), ("calypso", "#")]
)
def test_warnings_are_comments_whatever_they_quote(client, code, mark):
    assert re.match(f"{mark} Warning: .*SnO2", exported(client, code, {"formula": "SNO2"}))
    group = "Pbnm" + " " * 60 + "\n#SEED=1\nnat = 9"
    lines = exported(client, code, REQUEST | {"space_group": group}).splitlines()
    plain = exported(client, code).splitlines()
    assert lines[-len(plain) :] == plain
    assert all(re.fullmatch(f"{mark} [^#]*", line) for line in lines[: -len(plain)])


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_command_exports_what_the_service_does(client, server, is_remote):
    options = ["-z", 3, "--export", "cryspy", *["--url", server.url] * is_remote]
    result = command("mlattice", "predict", "SNO2", *options)
    assert result.stdout == exported(client, "cryspy", {"formula": "SNO2", "z": 3})
    assert "SnO2" in result.stderr


def test_fractional_atoms_and_unknown_codes_are_refused(client):
    assert "whole atoms" in client.post("/export/airss", json={"formula": "Ni0.97O"}).text
    assert client.post("/export/vasp", json=REQUEST).status_code == 404


def accepted_by_pyxtal(predictor, texts):
    outcomes = []
    for text in texts:
        for cell in predictor.predict(text, z="auto", top_k=5)["candidates"]:
            if not cell["ordered"]:
                continue
            group = Group(cell["space_group"])
            counts = [round(n) for n in Composition(cell["cell_formula"]).values()]
            given = [cell[name] for name in PARAMETERS]
            lattice = Lattice.from_para(*given, ltype=group.lattice_type)
            is_kept = list(lattice.get_para(degree=True)) == pytest.approx(given, abs=1e-3)
            outcomes.append(group.check_compatible(counts)[0] and is_kept)
    return sum(outcomes) / len(outcomes)


def test_pyxtal_accepts_the_candidates_of_made_up_formulas(predictor):
    assert accepted_by_pyxtal(predictor, islice(formulas.formulas(), 20)) >= 0.99


@needs_shared
def test_pyxtal_accepts_the_candidates_of_test_compounds(predictor):
    table = pd.read_csv(SHARED / "mp_cells.csv.gz").query("split == 'test' and void == 0")
    cells = map(Composition, table["cell_formula"].sample(60, random_state=0))
    assert accepted_by_pyxtal(predictor, [cell.reduced_composition for cell in cells]) >= 0.99


def test_the_example_starts_from_structures_and_goes_on_in_the_candidates(server, tmp_path):
    script = [sys.executable, ROOT / "examples" / "pyxtal_seeds.py", "NiF2", "--starts", "7"]
    options = ["--url", server.url, "--out", tmp_path]
    lines = subprocess.check_output([*script, *options], text=True, timeout=600).splitlines()
    is_random = ["random" in line for line in lines]
    assert is_random == sorted(is_random)
    assert (is_random[0], is_random[-1], len(lines)) == (False, True, 7)
    assert Structure.from_file(tmp_path / "1-Ni2F4-136.cif").volume == pytest.approx(67, rel=0.05)


def test_the_example_repeats_no_start_and_ends_when_none_is_new(predictor):
    request = {"formula": "KBr", "space_group": 225, "z": 4}
    candidates = predictor.answer(request | {"top_k": 1})["candidates"]
    assert len(list(starts([], candidates))) == 1
    assert len(list(starts(predictor.answer_structures(request)["structures"], candidates))) == 1


RELAX_WITH_EMT = """
from ase.calculators.emt import EMT
from ase.io import read
from ase.optimize import BFGS

atoms = read("POSCAR")
atoms.calc = EMT()
BFGS(atoms).run(fmax=0.05, steps=20)
atoms.write("CONTCAR", format="vasp")
print(atoms.get_potential_energy(), file=open("log.tote", "w"))
"""


def test_cryspy_relaxes_our_structure_first_by_the_recipe_in_the_docs(server, tmp_path):
    page = (ROOT / "docs" / "search-codes.md").read_text(encoding="utf-8")
    recipe = re.search(r"### CrySPY.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    recipe = recipe.replace("SrTiO3", f"Cu3Au --url {server.url}").replace("-z 2", "-z 1")
    recipe = recipe.replace("> cryspy.in", "| sed s/=.20$/=6/ > cryspy.in", 1)
    (tmp_path / "calc_in").mkdir()
    (tmp_path / "calc_in" / "ase_in.py").write_text(RELAX_WITH_EMT)
    (tmp_path / "calc_in" / "job_cryspy").write_text("python ase_in.py\n")
    python = shlex.quote(sys.executable)
    shell = (
        f'set -e\npython() {{ {python} "$@"; }}\nexport -f python\n'
        'mlattice() { python -m mlattice "$@"; }\n'
        'cryspy() { python -m cryspy.scripts.cryspy "$@"; }\n'
    )

    def run(script):
        subprocess.run(["bash", "-c", shell + script], cwd=tmp_path, check=True, timeout=600)

    run(recipe + "cryspy")
    until(lambda: "done" in (tmp_path / "work" / "0" / "stat_job").read_text())
    run("printf 'stop_next_struc = True\\n' >> cryspy.in; cryspy")

    kept = tmp_path / "data" / "pkl_data"
    assert len(pd.read_pickle(kept / "init_struc_data.pkl")) == 6
    first = pd.read_pickle(kept / "rslt_data.pkl").loc[0]
    assert first["Spg_sym"] == first["Spg_sym_opt"] == "Pm-3m"
    assert abs(first["E_eV_atom"]) < 0.1  # EMT's zero is the pure metals


def test_a_search_counts_the_starts_up_to_its_first_find(monkeypatch):
    monkeypatch.setattr(benchmark, "relax", lambda start, _: start)
    true, near, far = Relaxed(-1.0, 5), Relaxed(-0.996, 10), Relaxed(-0.994, 40)
    runs = [[near, far], [far, far, near], [far] * 9 + [near], [far] * 10 + [near]]
    searches = [benchmark.search(true, iter(run), None) for run in runs]
    assert benchmark.table_row("Any", searches) == "| Any | 1 | 2 | 3 | 24 | 36 |"
