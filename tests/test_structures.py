"""Whole structures from the shipped model, judged by spglib, pymatgen, ASE and gemmi."""

from itertools import combinations

import gemmi
import numpy as np
import pytest
from pymatgen.core import Composition, Lattice, Structure
from pymatgen.core.structure_matcher import StructureMatcher
from pymatgen.symmetry.analyzer import SpacegroupAnalyzer

from mlattice import RefusalError
from mlattice.crystal.cell import is_hit
from mlattice.structures.formats import WRITERS
from mlattice.structures.recasting import from_reply
from tests.reading_back import read_back
from tests.support import PARAMETERS, check_cell

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

REQUESTS = [
    {"formula": "KBr"},
    {"formula": "Ru"},
    {"formula": "HfO2", "target": "dft"},
    {"formula": "NaMnPO4"},
    {"formula": "Ba2LuTaO6"},
    {"formula": "Sr(OH)2"},
    {"formula": "RbCdF3", "crystal_system": "tetragonal"},
    {"formula": "YNi2Ge2", "z": 2},
    {"formula": "Co2GeO4", "space_group": "Pnma", "z": 4},
    {"formula": "Ca2Sn2S6"},
    {"formula": "Ba0.6Sr0.4ZrO3"},
    {"formula": "Mn0.92O"},
    {"formula": "Cu70Ni30"},
    {"formula": "BaNbO2N", "space_group": 221},
]
SAME = StructureMatcher(ltol=0.01, stol=0.02, angle_tol=0.5)


@pytest.fixture(scope="module", params=REQUESTS, ids=lambda fields: fields["formula"])
def fields(request):
    return request.param


@pytest.fixture(scope="module")
def found(fields, predictor):
    """Each structure of the reply, and the same as a pymatgen Structure."""
    replied = predictor.answer_structures(fields)["structures"]
    assert replied
    return list(zip(replied, predictor.structures(**fields), strict=True))


def group_of(structure):
    return SpacegroupAnalyzer(structure, symprec=0.01).get_space_group_number()


def cell_of(one):
    return [one[name] for name in PARAMETERS]


def test_a_structure_has_the_requested_contents_and_the_group_that_it_claims(fields, found):
    for one, structure in found:
        check_cell(one)
        assert structure.composition.almost_equals(Composition(fields["formula"]) * one["z"], 1e-4)
        assert structure.lattice.parameters == pytest.approx(cell_of(one))
        assert group_of(structure) == one["space_group"] == structure.properties["space_group"]
        assert structure.is_ordered == one["ordered"]
        assert sum(int(site["wyckoff"][:-1]) for site in one["sites"]) == len(structure)
        for name in ("crystal_system", "z"):
            assert one[name] == fields.get(name, one[name])


def test_no_atoms_overlap(found):
    for _, structure in found:
        radii = np.array(
            [min(gemmi.Element(e.symbol).covalent_r for e in site.species) for site in structure]
        )
        first, second, _, distances = structure.get_neighbor_list(4.0)
        assert (distances > 0.65 * (radii[first] + radii[second])).all()


def test_structures_are_ranked_and_distinct(found):
    chances = [one["probability"] for one, _ in found]
    assert chances == sorted(chances, reverse=True)
    assert chances[-1] > 0
    assert sum(chances) <= 1
    for (_, one), (_, other) in combinations(found, 2):
        assert not SAME.fit(one, other)


def test_a_cif_reads_back_as_its_structure(found):
    for one, structure in found:
        read = Structure.from_str(one["cif"], "cif")
        assert read.composition.almost_equals(structure.composition, 1e-4)
        assert group_of(read) == one["space_group"]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("formula", ["GeO2", "ZnGa2O4", "NaMnPO4"])
def test_other_programs_read_each_format(predictor, formula, kind, tmp_path):
    for one in predictor.answer_structures({"formula": formula, "count": 3})["structures"]:
        for read in read_back(WRITERS[kind](from_reply(one)), kind, tmp_path):
            assert read.composition == Composition(one["cell_formula"])
            assert read.lattice.parameters == pytest.approx(cell_of(one))
            assert group_of(read) == one["space_group"]


@pytest.mark.parametrize(
    ("formula", "group", "lattice", "sites"),
    [
        ("RbBr", 225, Lattice.cubic(6.89), {"Rb": (0, 0, 0), "Br": (0.5, 0.5, 0.5)}),
        ("Li2S", 225, Lattice.cubic(5.71), {"S": (0, 0, 0), "Li": (0.25, 0.25, 0.25)}),
        ("NiF2", 136, Lattice.tetragonal(4.65, 3.08), {"Ni": (0, 0, 0), "F": (0.304, 0.304, 0)}),
        (
            "BeO",
            186,
            Lattice.hexagonal(2.7, 4.38),
            {"Be": (1 / 3, 2 / 3, 0), "O": (1 / 3, 2 / 3, 0.378)},
        ),
        (
            "KMgF3",
            221,
            Lattice.cubic(3.99),
            {"Mg": (0, 0, 0), "K": (0.5, 0.5, 0.5), "F": (0.5, 0, 0)},
        ),
    ],
)
def test_the_first_structure_of_a_textbook_compound_is_its_own(
    predictor, formula, group, lattice, sites
):
    true = Structure.from_spacegroup(group, lattice, list(sites), list(sites.values()))
    [first] = predictor.structures(formula, count=1)
    assert StructureMatcher(ltol=0.03, stol=0.05, scale=False).fit(first, true)


@pytest.mark.parametrize(
    ("formula", "group"), [("GeO2", 152), ("GeO2", 154), ("TeO2", 92), ("TeO2", 96), ("NbSi2", 181)]
)
def test_either_hand_of_an_enantiomorphic_pair_is_built(predictor, formula, group):
    one = predictor.answer_structures({"formula": formula, "space_group": group})["structures"][0]
    read = Structure.from_str(one["cif"], "cif")
    assert group_of(read) == one["space_group"] == group
    assert read.composition == Composition(one["cell_formula"])
    assert min(site.nn_distance for site in read.get_neighbors(read[0], 3)) > 1.5


@pytest.mark.parametrize("target", ["measured", "dft"])
@pytest.mark.parametrize("formula", ["CdTe", "GeO2", "Co2SiO4", "ZnWO4", "K0.6Rb0.4Cl"])
def test_the_first_structure_has_the_predicted_cell(predictor, formula, target):
    cell = predictor.predict(formula, target=target)
    reply = predictor.answer_structures({"formula": formula, "target": target, "count": 1})
    [first] = reply["structures"]
    assert (reply["target"], reply["known"]) == (target, cell["known"])
    assert (first["space_group"], first["z"]) == (cell["predicted_space_group"], cell["z"])
    assert first["volume"] == pytest.approx(cell["volume"], rel=1e-3)
    assert is_hit(cell_of(first), cell_of(cell))


@pytest.mark.parametrize(
    ("formula", "group", "sites"),
    [
        ("Ba0.6Sr0.4ZrO3", 221, [{"Ba": 0.6, "Sr": 0.4}, {"Zr": 1}, {"O": 1}]),
        ("BaNbO2N", 221, [{"Ba": 1}, {"Nb": 1}, {"O": 2 / 3, "N": 1 / 3}]),
        ("NbC0.75", 225, [{"Nb": 1}, {"C": 0.75}]),
        ("MoNbTaW", 229, [dict.fromkeys(["Mo", "Nb", "Ta", "W"], 0.25)]),
    ],
)
def test_a_solid_solution_gets_partial_occupancies(predictor, formula, group, sites):
    one = predictor.answer_structures({"formula": formula, "space_group": group})["structures"][0]
    found = sorted((site["species"] for site in one["sites"]), key=min)
    assert found == [pytest.approx(species, abs=1e-5) for species in sorted(sites, key=min)]
    assert not one["ordered"]


def test_where_no_type_fits_nothing_is_invented(predictor):
    reply = predictor.answer_structures("Rb13Hf7As5Te31")
    assert reply["structures"] == predictor.structures("Rb13Hf7As5Te31") == []
    assert "No structure type" in reply["warnings"][-1]


def test_the_order_of_elements_changes_no_structure(predictor):
    one, other = map(predictor.answer_structures, ("Sr2CuTeO6", "O6TeCuSr2"))
    assert one["structures"] == other["structures"] != []


@pytest.mark.parametrize(
    ("arguments", "field"), [({"count": 0}, "count"), ({"count": 51}, "count"), ({"z": 3}, "z")]
)
def test_a_refusal_names_the_field(predictor, arguments, field):
    with pytest.raises(RefusalError) as refusal:
        predictor.structures("KBr", space_group=225, **arguments)
    assert refusal.value.field == field
