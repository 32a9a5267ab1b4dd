import re
import shutil

import pandas as pd
import pytest
from pymatgen.core import Composition, Lattice, Structure

from mlattice_train.ingest import ingest
from mlattice_train.settings import operations_of, settings_of
from mlattice_train.symmetry import images_of
from mlattice_train.table import PAPER_PARAMETERS, read_cells, read_tables
from tests.support import HEADER, PARAMETERS, SHARED, command, needs_shared, write_csv

CIF = """data_made_up
_symmetry_space_group_name_H-M '{group}'
_chemical_formula_sum '{formula}'
_cell_length_a {a}\n_cell_length_b {a}\n_cell_length_c {a}
_cell_angle_alpha {angle}\n_cell_angle_beta {angle}\n_cell_angle_gamma {angle}
loop_
_atom_site_label\n_atom_site_fract_x\n_atom_site_fract_y\n_atom_site_fract_z\n_atom_site_occupancy
{sites}
"""


def cif(formula, sites, group="F m -3 m", a=5.0, angle=90):
    return CIF.format(formula=formula, sites="\n".join(sites), group=group, a=a, angle=angle)


def ingested(tmp_path, *paths):
    messages = []
    ingest(paths, tmp_path / "table.csv", messages.append)
    return pd.read_csv(tmp_path / "table.csv", index_col="material_id"), "\n".join(messages)


def test_folders_and_archives_give_conventional_cells_and_list_bad_files(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    salt = Structure.from_spacegroup(225, Lattice.cubic(6), ["Rb", "F"], [[0] * 3, [0.5] * 3])
    poscar = (salt.get_primitive_structure() * (2, 1, 1)).to(fmt="poscar")
    (folder / "POSCAR").write_text(poscar)
    (folder / "old.vasp").write_text("old\n1\n3 0 0\n0 3 0\n0 0 3\n1\ndirect\n0 0 0\n")
    (folder / "mixed.CIF").write_text(
        cif("K0.3 Rb0.7 F", ["K 0 0 0 .3", "Rb 0 0 0 .7", "F .5 .5 .5 1"])
    )
    (folder / "junk.cif").write_bytes(b"\x00\xff not a structure")
    archives = [shutil.make_archive(tmp_path / kind, kind, folder) for kind in ("zip", "gztar")]
    result = command("mlattice_train", "ingest", folder, *archives, "-o", tmp_path / "t.csv.gz")
    table = read_tables([str(tmp_path / "t.csv.gz")], pytest.fail)
    assert sorted(table["formula"]) == ["K1.2Rb2.8F4"] * 3 + ["Rb4F4"] * 3
    assert set(table["a"]) == {5, 6}
    assert result.stderr.count("junk.cif: it has no atom sites") == 3
    assert result.stderr.count("old.vasp: it names no elements") == 3
    assert (
        "already exists"
        in command("mlattice_train", "ingest", folder, "-o", tmp_path / "t.csv.gz").stderr
    )


def test_tables_and_structure_files_are_read_together(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "one.cif").write_text(cif("Rb F", ["Rb 0 0 0 1", "F .5 .5 .5 1"]))
    (tmp_path / "CONTCAR").write_text("t\n1\n3 0 0\n0 3 0\n0 0 3\nPo\n1\ndirect\n0 0 0\n")
    typed = write_csv(tmp_path / "poscar_cells.csv", [["K4I4", 225, 7.07]], HEADER[:3])
    paths = [str(path) for path in (tmp_path / "lab", typed, tmp_path / "CONTCAR")]
    table = read_cells(paths, print)
    assert table["formula"].tolist() == ["K4I4", "Rb4F4", "Po"]
    assert table["target"].tolist() == ["measured", "measured", "dft"]
    assert table.dtypes.equals(read_tables([str(typed)], print).dtypes)
    assert set(read_cells(paths[::2], print, target="dft")["target"]) == {"dft"}


@needs_shared
def test_awkward_files_give_the_expected_cells(tmp_path):
    folder = SHARED / "cifs" / "awkward"
    table, messages = ingested(tmp_path, folder)
    expected = pd.read_csv(folder / "expected.csv").sort_values("file", kind="stable")
    assert table["cell_formula"].tolist() == expected["cell_formula"].tolist()
    assert table["space_group"].tolist() == expected["space_group"].tolist()
    assert "block 2: it has no atom sites" in messages


@needs_shared
def test_materials_project_files_give_the_reference_cells(tmp_path):
    table, _ = ingested(tmp_path, SHARED / "cifs" / "materials_project")
    reference = pd.read_csv(SHARED / "mp_cells.csv.gz", index_col="material_id").loc[table.index]
    columns = ["space_group", *PARAMETERS, *PAPER_PARAMETERS]
    assert len(table) == 143
    assert table[columns].to_numpy() == pytest.approx(reference[columns].to_numpy(), abs=2e-4)
    assert [*map(Composition, table["cell_formula"])] == [
        *map(Composition, reference["cell_formula"])
    ]
    for row in read_tables([str(tmp_path / "table.csv")], pytest.fail).itertuples():
        lattice = Lattice.from_parameters(*(getattr(row, name) for name in PARAMETERS))
        images = images_of(row.sites[:, 2:], operations_of(settings_of(row.space_group)[0]))
        for orbit, multiplicity in zip(images, row.sites[:, 1], strict=True):
            repeats = (lattice.get_all_distances(orbit[0], orbit) < 1e-3).sum()
            assert len(orbit) == multiplicity * repeats, row.material_id


@needs_shared
def test_cod_files_give_the_volume_that_they_state(tmp_path):
    table, messages = ingested(tmp_path, SHARED / "cifs" / "cod")
    assert "; 0 files could not be read" in messages
    assert len(read_tables([str(tmp_path / "table.csv")], pytest.fail)) == 69
    for name, row in table.iterrows():
        text = (SHARED / "cifs" / "cod" / f"{name}.cif").read_text()
        stated = [float(re.search(rf"_cell_\w+_{key}\s+([\d.]+)", text)[1]) for key in PARAMETERS]
        ratio = (
            Lattice.from_parameters(*row[list(PARAMETERS)]).volume
            / Lattice.from_parameters(*stated).volume
        )
        # Hexagonal axes triple a rhombohedral cell, and a C-centred triclinic one halves.
        assert round(ratio, 2) in {"trigonal": (1, 3), "triclinic": (1, 0.5)}.get(
            row["crystal_system"], (1,)
        ), name
