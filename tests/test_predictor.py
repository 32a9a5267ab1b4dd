import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.dispatcher import Dispatcher
from pymatgen.core import Composition

from benchmarks import formulas
from mlattice.chemistry.formula import parse
from mlattice.crystal import wyckoff
from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.errors import RefusalError
from mlattice.prediction.end_members import split
from tests.support import ANIONS, METALS, ROOT, check_reply

# Room-temperature cells, in Å, as handbooks give them.
FAMILIAR = {
    "NaCl": (5.640, 5.640), "KCl": (6.293, 6.293), "LiF": (4.027, 4.027), "MgO": (4.212, 4.212),
    "CaO": (4.811, 4.811), "CaF2": (5.463, 5.463), "CeO2": (5.411, 5.411), "Al": (4.050, 4.050),
    "Cu": (3.615, 3.615), "Ni": (3.524, 3.524), "Fe": (2.867, 2.867), "W": (3.165, 3.165),
    "Si": (5.431, 5.431), "Ge": (5.658, 5.658), "GaAs": (5.653, 5.653), "InP": (5.869, 5.869),
    "GaN": (3.189, 5.185), "ZnO": (3.250, 5.207), "Al2O3": (4.759, 12.991), "SnO2": (4.737, 3.186),
}  # fmt: skip


def test_familiar_compounds_come_out_right_from_the_bare_formula(predictor):
    cells = {formula: predictor.predict(formula) for formula in FAMILIAR}
    wrong = [
        formula
        for formula, cell in cells.items()
        if (cell["a"], cell["c"]) != pytest.approx(FAMILIAR[formula], rel=0.035)
    ]
    assert len(wrong) <= 1, wrong


def test_a_formula_and_its_whole_cell_give_one_cell(predictor):
    reduced, whole = predictor.predict("KBr"), predictor.predict("K4Br4")
    assert (reduced["z"], reduced["inferred"]) == (4, ["crystal_system", "z"])
    assert (whole["z"], whole["inferred"]) == (1, ["crystal_system"])
    assert whole["a"] == reduced["a"] == predictor.predict("K2Br2", z="auto")["a"]
    assert reduced["density"] == pytest.approx(2.75, rel=0.06)
    assert predictor.predict("KBr", z=4, crystal_system="CUBIC")["probability"] == 1


def test_an_isotope_changes_only_the_density(predictor):
    light, heavy = predictor.predict("NaH"), predictor.predict("NaD")
    assert heavy["a"] == light["a"]
    assert heavy["density"] / light["density"] == pytest.approx(25.004 / 23.998, rel=1e-3)


def test_candidates_list_the_known_polymorphs(predictor):
    found = predictor.predict("TiO2", top_k=10)["candidates"]
    assert len(found) == 10
    assert {(136, 2), (141, 4)} <= {(cell["space_group"], cell["z"]) for cell in found}


def test_a_space_group_gives_its_standard_setting(predictor):
    cell = predictor.predict("Mg2SiO4", space_group="Pbnm")
    assert (cell["space_group"], cell["z"]) == (62, 4)
    assert [cell[edge] for edge in "abc"] == pytest.approx([10.20, 5.98, 4.75], rel=0.03)
    assert "Pnma" in cell["warnings"][0]


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"space_group": 225, "z": 3}, "z", "z = 4, 8, 24"),
        ({"space_group": 225, "crystal_system": "hexagonal"}, "space_group", "is cubic"),
        ({"crystal_system": "square"}, "crystal_system", "triclinic"),
        ({"z": 10_001}, "z", "20,000"),
        ({"z": True}, "z", "whole number"),
        ({"top_k": 21}, "top_k", "20"),
        ({"z": np.True_}, "z", "whole number"),
        ({"z": np.float64("nan")}, "z", "whole number"),
        ({"top_k": np.True_}, "top_k", "not true or false"),
    ],
)
def test_a_refusal_names_the_field_and_the_fix(predictor, fields, field, cause):
    with pytest.raises(RefusalError, match=cause) as refusal:
        predictor.predict("KBr", **fields)
    assert refusal.value.field == field


def test_numpys_values_mean_what_pythons_do(predictor):
    expected = predictor.predict("KBr", space_group=225, z=4, top_k=2, confidence=0.99)
    for kind in (np.int64, np.uint8, np.float32):
        numbers = {"space_group": kind(225), "z": kind(4), "top_k": kind(2)}
        cell = predictor.predict(np.str_("KBr"), **numbers, confidence=np.float32(0.99))
        assert repr(cell) == repr(expected)


@pytest.mark.parametrize(
    ("composition", "text"),
    [
        (Composition("Mg2SiO4"), "Mg2SiO4"),
        (Composition("K4Br4"), "K4Br4"),
        (Composition({"Ni": 0.97, "O": 1}), "Ni0.97O"),
        (Composition({"Co2+": 1, "Co3+": 2, "O2-": 4}), "Co3O4"),
        (Composition("NaD"), "NaD"),
    ],
)
def test_a_composition_gives_what_its_text_gives(predictor, composition, text):
    expected = predictor.predict(text)
    assert predictor.predict(composition) == expected
    assert predictor.predict_many([composition, {"formula": composition}]) == [expected] * 2


def test_a_composition_is_never_taken_for_a_typing_error(predictor):
    assert not predictor.predict(Composition("CO"))["warnings"]
    assert not predictor.predict(Composition("Cr203"))["warnings"]


def test_a_batch_takes_formulas_and_mappings_and_a_bad_one_stops_nothing(predictor):
    odd = [Composition("XO2"), Composition({"Fe": -1}, allow_negative=True), Composition()]
    items = ["KBr", "Zz", {"formula": "KBr", "spacegroup": 1}, None, *odd, {"formula": "KBr"}]
    first, *refused, last = predictor.predict_many(iter(items))
    assert first == last == predictor.predict("KBr")
    assert [one["formula"] for one in refused] == ["Zz", "KBr", None, "XO2", "Fe-1", ""]
    causes = ["not an element", "space_group", "an object", "dummy", "negative", "no atoms"]
    assert all(cause in one["error"] for cause, one in zip(causes, refused, strict=True))


@pytest.mark.parametrize("single", ["KF", {"formula": "KF"}, Composition("KF")])
def test_one_request_is_not_taken_for_a_batch_of_its_letters(predictor, single):
    with pytest.raises(TypeError, match="use predict"):
        predictor.predict_many(single)


def test_an_element_without_data_is_refused(predictor):
    with pytest.raises(RefusalError, match="no training data for Cf"):
        predictor.predict("Cf2O3")


def test_a_cell_past_the_training_data_is_answered_with_a_warning(predictor):
    cell = predictor.predict("MgO", z=10_000)
    assert "largest in the training data" in cell["warnings"][0]
    assert cell["volume_per_atom"] == pytest.approx(9.3, rel=0.25)


def test_volume_per_atom_hardly_depends_on_z(predictor):
    sample = formulas.formulas(1)
    volumes = np.array(
        [
            [predictor.predict(formula, z=z)["volume_per_atom"] for z in (1, 2, 4, 7, 16)]
            for formula in (next(sample) for _ in range(300))
        ]
    )
    assert (volumes.max(axis=1) / volumes.min(axis=1) < 1.2).mean() >= 0.95


def test_intervals_widen_with_confidence_and_with_doubt(predictor):
    def width(formula, confidence):
        cell = predictor.predict(formula, confidence=confidence)
        return np.ptp(cell["intervals"]["a"]) / cell["a"]

    widths = [width("Cs3NbTl2Se7", level) for level in (0.5, 0.6, 0.9, 0.97, 0.99)]
    assert widths == sorted(set(widths))
    assert width("MgO", 0.9) < widths[2] / 5


def test_a_solid_solution_runs_smoothly_between_its_ends(predictor):
    edges = [
        predictor.predict(f"Ga{1 - x:.2f}In{x:.2f}As", crystal_system="cubic", z=4)["a"]
        for x in np.linspace(0, 1, 21)
    ]
    steps = np.diff(edges)
    assert steps == pytest.approx(np.full(20, steps.mean()), rel=0.25)
    assert edges[-1] - edges[0] == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    ("formula", "cell_formula", "edge"),
    [
        ("Ni0.97O", "Ni3.88O4", 4.17),
        ("K0.6Rb0.4Cl", "K2.4Rb1.6Cl4", 6.41),
        ("Mg0.5O0.5", "Mg4O4", 4.21),
    ],
)
def test_fractional_counts_give_the_average_cell(predictor, formula, cell_formula, edge):
    cell = predictor.predict(formula, crystal_system="cubic")
    assert parse(cell["cell_formula"])[:2] == parse(cell_formula)[:2]
    assert cell["a"] == pytest.approx(edge, rel=0.03)


def test_end_members_average_to_the_composition(predictor):
    formula = parse("Ca0.7Sr0.3Mg0.55Fe0.45Si2O6")
    mean = np.zeros(100)
    for numbers, counts, weight in split(formula, predictor.model.elements.properties, 4).members:
        assert counts.sum() == 10
        mean[numbers] += weight * counts
    assert mean[list(formula.numbers)] == pytest.approx(formula.counts)


requests = st.fixed_dictionaries(
    {
        "formula": st.dictionaries(
            st.sampled_from(METALS + ANIONS),
            st.integers(1, 12) | st.sampled_from([0.001, 0.25, 0.5, 0.95, 1.5, 333]),
            min_size=1,
            max_size=7,
        ).map(lambda counts: [f"{symbol}{count}" for symbol, count in counts.items()])
    },
    optional={
        "crystal_system": st.sampled_from(SYSTEM_NAMES),
        "space_group": st.integers(1, 230),
        "z": st.sampled_from([1, 2, 3, 4, 7, 8, 48, "auto"]),
        "top_k": st.integers(0, 20),
        "confidence": st.floats(0.5, 0.99),
    },
)


@settings(max_examples=600)
@given(requests)
def test_every_answer_is_valid_obeys_the_request_and_ignores_order(predictor, request_):
    parts = request_["formula"]
    one = request_ | {"formula": "".join(parts)}
    other = request_ | {"formula": "".join(reversed(parts))}
    [alone] = predictor.predict_many([one])
    batched = predictor.predict_many([{"formula": "MgO"}, {"formula": "?"}, other])[2]
    if "error" in alone:
        assert "error" in batched
        return
    assert alone | {"formula": "", "warnings": []} == batched | {"formula": "", "warnings": []}
    check_reply(alone)
    assert len(alone["candidates"]) <= one.get("top_k", 0)
    formula = parse(one["formula"])
    for cell in [alone, *alone["candidates"]]:
        for name in ("crystal_system", "space_group", "z"):
            assert one.get(name, "auto") in ("auto", cell[name])
        if cell["space_group"] and formula.is_whole:
            assert wyckoff.fits(cell["space_group"], formula.counts, cell["z"])


def test_warming_up_leaves_nothing_to_compile():
    script = """
from itertools import islice
from mlattice import Predictor
from benchmarks.formulas import requests
from tests.test_predictor import compiled_signatures
predictor = Predictor.load()
predictor.warm_up()
before = compiled_signatures()
for kind in ("given", "formula", "top5", "group", "solution"):
    predictor.predict_many(request | {"top_k": 9} for request in islice(requests(kind), 50))
assert compiled_signatures() == before > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def compiled_signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("mlattice.")]
    kernels = {v for module in modules for v in vars(module).values() if isinstance(v, Dispatcher)}
    return sum(len(kernel.signatures) for kernel in kernels)
