"""Solid solutions, vacancies, and counts that are not a cell's. The cells are model-labelled."""

import numpy as np
import pytest

from mlattice import RefusalError
from mlattice.chemistry.formula import parse
from mlattice.prediction.end_members import members_of
from mlattice.prediction.sharing import share_sites
from tests.support import check_reply


@pytest.mark.parametrize(
    ("formula", "group", "z", "edge"),
    [
        ("GaP0.9N0.1", 216, 4, 5.36),
        ("K0.6Rb0.4Cl", 225, 4, 6.41),
        ("Ni0.97O", 225, 4, 4.17),
        ("NbC0.75", 225, 4, 4.43),
        ("NiH0.7", 225, 4, 3.72),
        ("BaNbO2N", 221, 1, 4.13),
        ("K2MgNiF6", 221, 0.5, 4.00),
        ("Y2LuAl5O12", 230, 8, 11.98),
        ("MoNbTaVW", 229, 0.4, 3.18),
        ("CoCrNi", 225, 4 / 3, 3.56),
        ("MgCoNiCuZnO5", 225, 0.8, 4.24),
        ("Li4Mn5O12", 227, 8 / 3, 8.14),
        ("(CeO2)0.9(Gd2O3)0.1", 225, 4 / 1.1, 5.42),
    ],
)
@pytest.mark.parametrize("has_z", [False, True])
def test_shared_and_partly_empty_sites_give_the_average_cell(
    predictor, formula, group, z, edge, has_z
):
    request = {"formula": parse(formula).times(z), "z": 1} if has_z else {"formula": formula}
    cell = predictor.predict(**request, space_group=group, top_k=2)
    check_reply(cell)
    assert cell["n_atoms"] == pytest.approx(parse(formula).n_atoms * z, rel=1e-3)
    assert cell["a"] == pytest.approx(edge, rel=0.02)
    assert not cell["ordered"]


@pytest.mark.parametrize(
    ("formula", "group", "edge"),
    [
        ("Si0.45Ge0.55", 227, 5.55),
        ("Si60Ge40", 227, 5.51),
        ("Se0.6Te0.4", 152, 4.41),
        ("CdS0.5Se0.5", 186, 4.22),
        ("LiNi0.7Co0.2Mn0.1O2", 166, 2.87),
    ],
)
def test_a_solution_keeps_the_phase_that_its_ends_share(predictor, formula, group, edge):
    cell = predictor.predict(formula)
    assert cell["predicted_space_group"] == group
    assert cell["a"] == pytest.approx(edge, rel=0.01)
    assert predictor.answer_structures(formula)["structures"][0]["space_group"] == group
    assert predictor.predict_many(["KF", formula])[1]["predicted_space_group"] == group


@pytest.mark.parametrize("formula", ["Ni0.99O", "Ni0.92O", "NiO0.9", "Ni0.98Li0.02O"])
@pytest.mark.parametrize("group", [None, 225])
def test_a_few_vacancies_or_dopants_do_not_multiply_the_hosts_cell(predictor, formula, group):
    cell = predictor.predict(formula, space_group=group)
    assert (cell["z"], cell["a"]) == (4, pytest.approx(4.17, rel=0.02))


@pytest.mark.parametrize("fields", [{"crystal_system": "hexagonal"}, {"z": 4}])
def test_the_phase_of_the_ends_gives_way_to_the_request(predictor, fields):
    cell = predictor.predict("Si0.45Ge0.55", **fields, top_k=5)
    check_reply(cell)
    assert fields.items() <= cell.items()


@pytest.mark.parametrize("fields", [{}, {"z": 1, "space_group": 1}])
def test_a_solution_whose_ends_would_pass_the_limit_on_atoms_is_answered(predictor, fields):
    cells = predictor.predict_many([{"formula": "Fe19799.3Co0.3O100.6H99.6", **fields}, "KF"])
    assert [cell["n_atoms"] for cell in cells] == [19999.8, 8]


def test_two_metals_with_one_packing_may_still_form_a_compound(predictor):
    assert predictor.predict("Ni0.5Al0.5")["a"] == pytest.approx(2.88, rel=0.01)


def test_fractions_of_a_compound_are_that_compound(predictor):
    cell = predictor.predict("Mg0.5O0.5")
    assert (cell["cell_formula"], cell["z"], cell["ordered"]) == ("Mg4O4", 8, True)
    assert cell["a"] == pytest.approx(predictor.predict("MgO")["a"], rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "n_atoms", "edge"),
    [("Cu70Ni30", 4, 3.585), ("Ag75Pd25", 4, 4.03), ("Fe85Cr15", 2, 2.87), ("Si80Ge20", 8, 5.47)],
)
def test_an_alloys_counts_that_add_up_to_100_are_atomic_percent(predictor, formula, n_atoms, edge):
    cell = predictor.predict(formula)
    assert (cell["crystal_system"], cell["n_atoms"], cell["ordered"]) == ("cubic", n_atoms, False)
    assert cell["a"] == pytest.approx(edge, rel=0.015)
    assert "atomic percent" in cell["warnings"][0]


@pytest.mark.parametrize(
    ("formula", "cell_formula", "edge"),
    [("Ni50Al50", "AlNi", 2.88), ("Co50Al50", "AlCo", 2.86), ("Ni75Al25", "AlNi3", 3.57)],
)
def test_atomic_percent_of_a_known_compound_is_that_compound(
    predictor, formula, cell_formula, edge
):
    cell = predictor.predict(formula)
    assert (cell["cell_formula"], cell["ordered"]) == (cell_formula, True)
    assert cell["a"] == pytest.approx(edge, rel=0.015)


@pytest.mark.parametrize("fields", [{"formula": "Cu70Ni30", "z": 1}, {"formula": "Al40O60"}])
def test_a_given_z_or_a_compound_keeps_its_100_atoms(predictor, fields):
    cell = predictor.predict(**fields)
    assert (cell["n_atoms"], cell["warnings"]) == (100, [])


@pytest.mark.parametrize(("formula", "z"), [("Hg2Br2", 2), ("As4S4", 4), ("S4N4", 4)])
def test_a_molecule_whose_measured_cell_holds_several_has_its_z_inferred(predictor, formula, z):
    cell = predictor.predict(formula)
    assert (cell["z"], cell["inferred"]) == (z, ["crystal_system", "z"])
    assert "z was inferred" in cell["warnings"][0]
    assert predictor.predict(formula, z=1)["n_atoms"] == parse(formula).n_atoms


@pytest.mark.parametrize("formula", ["K4Cl4", "Sn2O4", "Cu4", "Cs6Nb2Tl4Se14"])
def test_other_counts_that_share_a_factor_are_the_cell(predictor, formula):
    cell = predictor.predict(formula)
    assert (cell["z"], cell["inferred"], cell["warnings"]) == (1, ["crystal_system"], [])


@pytest.mark.parametrize(
    ("series", "group", "z"),
    [
        ("Ga{}In{}P", 216, 4),
        ("ZnS{}Se{}", 216, 4),
        ("KCl{}Br{}", 225, 4),
        ("ZrN{}C{}", 225, 4),
        ("Cu{}Pd{}", 225, 4),
        ("Al{}Ga{}N", 186, 2),
        ("Sr{}Ba{}TiO3", 221, 1),
        ("(Al{}Cr{})2O3", 167, 6),
    ],
)
def test_a_series_rises_evenly_also_through_whole_counts(predictor, series, group, z):
    formulas = [series.format(f"{1 - x:.3f}", f"{x:.3f}") for x in np.linspace(0, 1, 9)]
    cells = predictor.predict_many({"formula": f, "space_group": group, "z": z} for f in formulas)
    steps = np.diff([cell["a"] for cell in cells])
    assert steps.mean() > 0
    assert steps == pytest.approx(np.full(8, steps.mean()), rel=0.5)


@pytest.mark.parametrize(
    ("formula", "group", "z", "fix"),
    [
        ("RbI", 225, 1, "z = 4, 8"),
        ("Rb3I3", 225, None, "counts share a factor"),
        ("K0.5Rb0.5I", 225, 2, "z = 4"),
        ("Lu3Ga5O12", 230, 1, "8"),
        ("CoCrNi", 227, 1, "auto"),
    ],
)
def test_counts_that_no_occupancy_explains_are_refused(predictor, formula, group, z, fix):
    with pytest.raises(RefusalError, match=f"cannot hold.*{fix}") as refusal:
        predictor.predict(formula, space_group=group, z=z)
    assert refusal.value.field == "z"
    check_reply(predictor.predict(formula, space_group=group, z="auto"))


@pytest.mark.parametrize("steps", [1, 4])
def test_like_elements_share_sites_and_members_average_to_the_composition(predictor, steps):
    formula = parse("Ca0.7Sr0.3Mg0.55Fe0.45Si2O6")
    sites = share_sites(formula, 4, 1.0, 15, predictor.model.elements.properties)
    assert sorted(sorted(site.atoms) for site in sites) == [[8], [12, 26], [14], [20, 38]]
    mean = np.zeros(100)
    for member, weight, _ in members_of(sites, steps):
        mean[list(member.numbers)] += weight * np.array(member.counts)
    assert mean[list(formula.numbers)] / 4 == pytest.approx(formula.counts)
