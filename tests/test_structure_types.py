"""Learning structure types, placing atoms by them, and the files that result."""

import dataclasses
import io
import subprocess
import sys
from collections import Counter

import gemmi
import numpy as np
import pandas as pd
import pytest
from pymatgen.core import Composition, Element, Lattice, Structure
from pymatgen.core.structure_matcher import StructureMatcher
from pymatgen.symmetry.analyzer import SpacegroupAnalyzer

from mlattice.crystal.cell import build_cell
from mlattice.crystal.systems import PARAMETERS, SYSTEM_OF_GROUP
from mlattice.errors import RefusalError
from mlattice.model.structure_types import NO_TYPE, StructureTypes
from mlattice.structures.contacts import contacts
from mlattice.structures.formats import WRITERS, to_cif
from mlattice.structures.geometry import expand, metric_of
from mlattice.structures.placement import LEAST_CLEARANCE, on_type_axes, place
from mlattice_train.fitting.structure_types.learning import extend_types, fit_types
from mlattice_train.fitting.structure_types.normalizer import normalizer
from tests.reading_back import read_back

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

MENDELEEV = np.array([0, *(Element.from_Z(z).mendeleev_no for z in range(1, 101))])
# Polar, centred, with two origins, chiral, and with axes that can be exchanged.
GROUPS = [1, 2, 4, 8, 14, 15, 19, 38, 43, 59, 70, 76, 88, 129, 146, 166, 186, 198, 227]


def crystal(group, cell, **sites):
    """A structure from one or more positions for each element."""
    rows = [(symbol, point) for symbol in sites for point in np.reshape(sites[symbol], (-1, 3))]
    orbits, atoms = expand(group, np.array([point for _, point in rows], float))
    return Structure(Lattice.from_parameters(*cell), [rows[i][0] for i in orbits], atoms)


def rock_salt(metal, anion, a=5.0):
    return crystal(225, (a, a, a, 90, 90, 90), **{metal: (0, 0, 0), anion: (0.5, 0.5, 0.5)})


def rutile(metal, anion, x=0.305):
    return crystal(136, (4.7, 4.7, 3.1, 90, 90, 90), **{metal: (0, 0, 0), anion: (x, x, 0)})


def perovskite(large, small, anion, lift=0.0):
    sites = {large: (0, 0, 0), small: (0.5, 0.5, 0.5 + lift), anion: [(0.5, 0.5, 0), (0.5, 0, 0.5)]}
    return crystal(99, (4, 4, 4 + 3 * lift, 90, 90, 90), **sites)


def row_of(structure, **columns):
    """A table's row, in whichever standard setting spglib finds."""
    found = SpacegroupAnalyzer(structure, symprec=0.01).get_symmetry_dataset()
    numbers = list(dict.fromkeys(structure.atomic_numbers))
    orbits = found.crystallographic_orbits[
        np.unique(found.mapping_to_primitive, return_index=True)[1][found.std_mapping_to_primitive]
    ]
    _, firsts, sizes = np.unique(orbits, return_index=True, return_counts=True)
    kinds = [numbers[kind - 1] for kind in found.std_types[firsts]]
    return {
        "compound": structure.reduced_formula,
        "space_group": found.number,
        **dict(zip(PARAMETERS, Lattice(found.std_lattice).parameters, strict=True)),
        "observed": 0,
        "e_hull": np.nan,
        "sites": np.column_stack([kinds, sizes, found.std_positions[firsts]]),
    } | columns


def table_of(*structures):
    return pd.DataFrame([one if isinstance(one, dict) else row_of(one) for one in structures])


def rebuilt(types, rows, table, row, composition):
    """The crystal that a row's type and cell give for these elements."""
    elements = sorted(composition, key=lambda one: (-composition[one], MENDELEEV[one.Z]))
    species = [{elements[i].symbol: 1} for i in np.argsort(rows.roles[row, : len(elements)])]
    cell = on_type_axes(types, rows.bases[row], table.loc[row, list(PARAMETERS)].tolist())
    return place(types, rows.types[row], species, cell)


def random_crystal(group, random):
    """Three elements with equal counts on general positions, well apart."""
    atoms = 3 * len(gemmi.SpaceGroup(group).operations())
    while True:
        shape = np.r_[random.uniform(-0.15, 0.15, 3), random.uniform(0.95, 1.1, 3)]
        cell = build_cell(shape, 60.0 * atoms, SYSTEM_OF_GROUP[group])[:6]
        points = random.random((3, 3))
        if contacts(group, metric_of(cell), points, np.full(3, 0.8), 0)[0] < 1:
            continue
        structure = crystal(group, cell, Be=points[0], B=points[1], O=points[2])
        if SpacegroupAnalyzer(structure, symprec=0.3).get_space_group_number() == group:
            return structure


def disguised(structure, random):
    """Other elements in another order, at another size and origin, and on other axes."""
    other = structure.copy().replace_species({"Be": "F", "B": "N", "O": "C"})
    other.make_supercell([[0, 1, 0], [0, 0, 1], [1, 1, 0]])
    other.translate_sites(range(len(other)), random.random(3))
    return other.scale_lattice(1.2 * other.volume)


@pytest.fixture(scope="module")
def generic():
    random = np.random.default_rng(0)
    originals = [random_crystal(group, random) for group in GROUPS]
    structures = originals + [disguised(one, random) for one in originals]
    table = table_of(*structures)
    return *fit_types(table, MENDELEEV, 2), table, structures


@pytest.fixture(scope="module")
def familiar():
    """Types 0 to 3: rock salt, a cubic and a polar perovskite, and rutile."""
    table = table_of(
        *(rock_salt(*pair) for pair in [("Ca", "S"), ("Li", "Br"), ("Ni", "O"), ("Zr", "C")]),
        *(perovskite(large, "Zn", "F") for large in ("K", "Rb", "Cs")),
        *(perovskite(large, "Zr", "O", lift=0.05) for large in ("Ca", "Sr", "Ba")),
        rutile("Mg", "F", 0.30),
        rutile("Sn", "O", 0.32),
    )
    types, _ = fit_types(table, MENDELEEV, 2)
    assert types.groups.tolist() == [225, 221, 99, 136]
    return types


@pytest.mark.parametrize(
    ("group", "index"),
    [(19, 96), (62, 8), (70, 12), (139, 2), (166, 2), (194, 2), (216, 8), (227, 2), (230, 1)],
)
def test_normalizers_have_the_index_of_the_international_tables(group, index):
    n_bases, n_shifts, _ = normalizer(group).shifts.shape
    assert n_bases * n_shifts == index


def test_a_structure_in_any_setting_joins_its_type_and_is_rebuilt_from_it(generic):
    types, rows, table, structures = generic
    assert sorted(types.groups) == GROUPS
    assert rows.types[: len(GROUPS)].tolist() == rows.types[len(GROUPS) :].tolist()
    matcher = StructureMatcher(ltol=0.01, stol=0.02, angle_tol=0.2)
    for row, structure in enumerate(structures):
        if len(structure) < 100:
            built = rebuilt(types, rows, table, row, structure.composition)
            assert matcher.fit(built.to_pymatgen(), structure), built.space_group


def test_cells_on_other_axes_join_one_type():
    points = {"Be": (0.1, 0.05, 0.2), "O": (0.35, 0.2, 0.45)}
    first = crystal(19, (6.0, 6.1, 7.5, 90, 90, 90), **points)
    second = crystal(19, (6.1, 6.0, 7.5, 90, 90, 90), **points).replace_species({"O": "F"})
    table = table_of(first, second)
    types, rows = fit_types(table, MENDELEEV, 2)
    assert len(types) == 1
    assert rows.bases[0] != rows.bases[1]
    built = rebuilt(types, rows, table, 1, second.composition)
    assert StructureMatcher(ltol=0.005, stol=0.01).fit(built.to_pymatgen(), second)


def test_no_compound_dominates_a_types_positions():
    favoured = row_of(rutile("Mg", "F", 0.29), observed=1, e_hull=0.0)
    types, _ = fit_types(table_of(*[favoured] * 9, rutile("Sn", "O", 0.32)), MENDELEEV, 2)
    assert (types.compounds.tolist(), types.observed.tolist()) == ([2], [1])
    built = place(types, 0, [{"F": 1}, {"Zn": 1}], (4.7, 4.7, 3.1, 90, 90, 90))
    assert built.to_pymatgen().lattice.a == pytest.approx(4.7)
    expected = rutile("Zn", "F", 0.30)
    assert StructureMatcher().get_rms_dist(built.to_pymatgen(), expected)[1] < 1e-3


def test_a_type_needs_enough_distinct_compounds():
    table = table_of(rutile("Mg", "F"), rutile("Mg", "F", 0.31), rock_salt("Ca", "S"))
    types, rows = fit_types(table, MENDELEEV, 2)
    assert len(types) == 0
    assert rows.types.tolist() == [NO_TYPE] * 3
    assert fit_types(table, MENDELEEV, 1)[1].types.tolist() == [1, 1, 0]


def test_rows_without_sites_or_with_wrong_ones_get_no_type_and_harm_no_other():
    good = row_of(rock_salt("Ca", "S"))
    misplaced = good | {"sites": np.array([[20, 4, 0.1, 0, 0], [16, 4, 0.5, 0.5, 0.5]])}
    stacked = good | {"sites": np.array([[20, 4, 0, 0, 0], [16, 4, 0, 0, 0.0]])}
    _, rows = fit_types(table_of(good | {"sites": None}, misplaced, stacked, good), MENDELEEV, 1)
    assert rows.types.tolist() == [NO_TYPE, NO_TYPE, NO_TYPE, 0]
    assert len(fit_types(table_of(good | {"sites": None}), MENDELEEV, 1)[0]) == 0


def test_a_mean_that_falls_onto_a_supergroup_is_no_type():
    table = table_of(perovskite("K", "Zn", "F", 0.006), perovskite("Rb", "Zn", "F", 0.007))
    assert table["space_group"].tolist() == [99, 99]
    assert len(fit_types(table, MENDELEEV, 2)[0]) == 0


def test_one_structure_has_one_key_and_another_has_another(familiar):
    key = familiar.structure_key
    assert key(0, [11, 17]) == key(0, [17, 11])
    assert key(1, [8, 56, 22]) == key(2, [8, 56, 22])
    assert key(1, [8, 56, 22]) != key(1, [8, 22, 56])
    assert key(0, [8, 22]) != key(3, [8, 22])


def test_extending_keeps_the_known_types_and_appends_new_ones(familiar):
    blende = crystal(216, (5.6, 5.6, 5.6, 90, 90, 90), Zn=(0, 0, 0), Se=(0.25, 0.25, 0.25))
    squeezed = crystal(139, (3.4, 3.4, 5.2, 90, 90, 90), Co=(0, 0, 0), O=(0, 0, 0.5))
    types, rows = extend_types(familiar, table_of(rutile("Ge", "O"), blende, squeezed), MENDELEEV)
    assert rows.types.tolist() == [3, 4, 5]
    assert types.families[4:].tolist() == [4, 0]
    for field in dataclasses.fields(types):
        before = getattr(familiar, field.name)
        np.testing.assert_array_equal(getattr(types, field.name)[: len(before)], before)


def test_types_survive_an_npz_file(familiar):
    for types in (StructureTypes.empty(), familiar):
        file = io.BytesIO()
        np.savez(file, **dataclasses.asdict(types))
        loaded = StructureTypes(**np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
        assert len(loaded) == len(types)
    assert loaded.counts(3).tolist() == [4, 2]


def test_sites_name_their_wyckoff_positions(familiar):
    built = place(familiar, 0, [{"Sr": 1}, {"Se": 1}], (6.2, 6.2, 6.2, 90, 90, 90))
    letters = {(site["x"], site["y"], site["z"]): site["wyckoff"] for site in built.sites}
    assert sorted(letters.values()) == ["4a", "4b"]
    for point, wyckoff in letters.items():
        assert wyckoff == ("4a" if sum(point) % 1 == 0 else "4b")


@pytest.mark.parametrize("group", [1, 12, 62, 166])
def test_clearance_is_that_of_the_closest_pair_in_any_cell(group):
    random = np.random.default_rng(group)
    for _ in range(10):
        shape = np.r_[random.uniform(-0.8, 0.8, 3), random.uniform(0.7, 1.15, 3)]
        cell = build_cell(shape, 300.0, SYSTEM_OF_GROUP[group])[:6]
        points, radii = np.array([(0, 0, 0), random.random(3)]), np.array([3.0, 2.0])
        structure = crystal(group, cell, H=points[0], He=points[1])
        first, second, _, distances = structure.get_neighbor_list(6.0)
        sizes = radii[np.array(structure.atomic_numbers) - 1]
        expected = (distances / (sizes[first] + sizes[second])).min(initial=1)
        assert contacts(group, metric_of(cell), points, radii, 0)[0] == pytest.approx(expected)


def test_overlapping_atoms_are_parted_or_the_structure_is_dropped():
    types, _ = fit_types(table_of(rutile("Mg", "F", 0.42)), MENDELEEV, 1)  # F–F is 1.06 Å
    built = place(types, 0, [{"Cl": 1}, {"Mg": 1}], (5.5, 5.5, 4, 90, 90, 90))
    structure = built.to_pymatgen()
    assert structure.get_neighbor_list(3.0)[3].min() > LEAST_CLEARANCE * 2 * 1.02
    assert SpacegroupAnalyzer(structure, symprec=1e-4).get_space_group_number() == 136
    assert place(types, 0, [{"I": 1}, {"Ba": 1}], (3, 3, 2, 90, 90, 90)) is None


def test_a_cell_that_would_raise_the_symmetry_moves_towards_the_typical_one():
    stretched = crystal(123, (3, 3, 3.6, 90, 90, 90), Mn=(0, 0, 0), Pt=(0.5, 0.5, 0.5))
    types, _ = fit_types(table_of(stretched), MENDELEEV, 1)
    built = place(types, 0, [{"Fe": 1}, {"Pd": 1}], (3.2, 3.2, 3.21, 90, 90, 90))
    assert SpacegroupAnalyzer(built.to_pymatgen(), symprec=0.1).get_space_group_number() == 123
    assert built.volume == pytest.approx(3.2 * 3.2 * 3.21, rel=1e-3)


def test_one_species_in_two_roles_cannot_claim_the_lower_symmetry(familiar):
    assert place(familiar, 0, [{"Fe": 1}, {"Fe": 1}], (5, 5, 5, 90, 90, 90)) is None


def test_an_acute_monoclinic_angle_is_made_obtuse_with_the_same_structure():
    points = {"Be": (0.1, 0.1, 0.2), "O": (0.35, 0.2, 0.45)}
    types, _ = fit_types(table_of(crystal(14, (5, 6, 7, 90, 97, 90), **points)), MENDELEEV, 1)
    acute = (5, 6, 7, 90, 86, 90)
    built = place(types, 0, [{"Be": 1}, {"O": 1}], acute)
    expected = crystal(14, acute, **dict(zip(points, types.orbits(0).positions, strict=True)))
    assert built.cell[4] == 94
    assert StructureMatcher(stol=0.01, angle_tol=0.1).fit(built.to_pymatgen(), expected)


@pytest.mark.parametrize("kind", WRITERS)
def test_other_programs_read_the_same_contents_and_group(generic, familiar, kind, tmp_path):
    spinel = crystal(
        227, (8, 8, 8, 90, 90, 90), Zn=(0, 0, 0), Ga=(0.625,) * 3, O=(0.387, 0.387, 0.387)
    )
    types, rows, table, structures = generic
    crystals = [
        rebuilt(types, rows, table, row, structures[row].composition)
        for row in map(GROUPS.index, (2, 15, 70, 129, 146, 186))
    ]
    crystals.append(place(familiar, 3, [{"F": 1}, {"Co": 1}], (4.7, 4.7, 3.2, 90, 90, 90)))
    table = table_of(spinel)
    crystals.append(rebuilt(*fit_types(table, MENDELEEV, 1), table, 0, spinel.composition))
    for built in crystals:
        for read in read_back(WRITERS[kind](built), kind, tmp_path):
            assert read.composition == Composition(built.contents)
            assert read.lattice.parameters == pytest.approx(built.cell)
            assert SpacegroupAnalyzer(read, 0.01).get_space_group_number() == built.space_group


def test_shared_sites_reach_a_cif_and_are_refused_elsewhere(familiar):
    metals = dict.fromkeys(["Mg", "Co", "Ni", "Cu", "Zn", "Fe"], 1 / 6)
    built = place(familiar, 0, [metals, {"O": 0.95}], (4.2, 4.2, 4.2, 90, 90, 90))
    expected = Composition(dict.fromkeys(metals, 4 / 6) | {"O": 3.8})
    assert built.to_pymatgen().composition.almost_equals(expected, rtol=1e-5)
    assert Structure.from_str(to_cif(built), "cif").composition.almost_equals(expected, rtol=1e-5)
    for kind in ("poscar", "res"):
        with pytest.raises(RefusalError, match=r"shared or partly empty.*cif"):
            WRITERS[kind](built)


@pytest.mark.parametrize("kind", ["poscar", "res"])
def test_deuterium_is_hydrogen_to_simulation_codes(familiar, kind, tmp_path):
    built = place(familiar, 1, [{"D": 1}, {"K": 1}, {"Mg": 1}], (4, 4, 4, 90, 90, 90))
    for read in read_back(WRITERS[kind](built), kind, tmp_path):
        assert Counter(site.specie.name for site in read) == {"H": 3, "K": 1, "Mg": 1}


def test_writing_files_loads_no_pymatgen_structures():
    code = (
        "import sys, mlattice.structures.formats, mlattice.structures.placement;"
        "sys.exit('pymatgen.core.structure' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
