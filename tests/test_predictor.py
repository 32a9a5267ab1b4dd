import inspect
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from pymatgen.core import Composition

from mlattice.errors import RefusalError
from tests.support import PARAMETERS, ROOT, check_reply, edges_of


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


def test_the_default_cell_is_measured_and_dft_gives_the_larger_computed_one(predictor):
    for formula in ("KBr", "CdTe", "PbSe", "SrF2"):
        default, measured, computed = (
            predictor.predict(formula, target=target) for target in (None, "measured", " DFT")
        )
        assert default == measured
        assert (measured["target"], computed["target"]) == ("measured", "dft")
        assert 0.998 < computed["a"] / measured["a"] < 1.03
        assert computed["a"] != measured["a"]


def test_recall_is_told_apart_from_prediction(predictor):
    assert predictor.predict("K4Br4")["known"]
    assert not predictor.predict("Cs3NbTl2Se7Br5")["known"]


@pytest.mark.parametrize(
    ("formula", "groups"),
    [("GeO2", (152, 154)), ("TeO2", (92, 96)), ("NbSi2", (180, 181)), ("RbYGe5O12", (212, 213))],
)
def test_enantiomorphic_groups_give_one_cell(predictor, formula, groups):
    one, other = (predictor.predict(formula, space_group=group, top_k=3) for group in groups)
    for name in (*PARAMETERS, "z", "intervals"):
        assert one[name] == other[name]
    assert (one["predicted_space_group"], other["predicted_space_group"]) == groups
    assert {cell["space_group"] for cell in other["candidates"]} == {groups[1]}


def test_orthorhombic_edges_ascend_only_if_just_the_system_is_given(predictor):
    inferred = predictor.predict("Fe2SiO4", top_k=1)
    assert inferred["predicted_space_group"] == 62
    assert edges_of(inferred) == pytest.approx([10.48, 6.09, 4.82], rel=0.02)
    for z in (None, 4):
        cell = predictor.predict("Fe2SiO4", crystal_system="orthorhombic", z=z, top_k=1)
        check_reply(cell)
        assert edges_of(cell) == pytest.approx([4.82, 6.09, 10.48], rel=0.02)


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
        ({"target": "pbe"}, "target", "'measured' or 'dft'"),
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
    with pytest.raises(RefusalError, match="no training data for Es"):
        predictor.predict("Es2O3")


def test_a_cell_past_the_training_data_is_answered_with_a_warning(predictor):
    cell = predictor.predict("MgO", z=10_000)
    assert "largest in the training data" in cell["warnings"][0]
    assert cell["volume_per_atom"] == pytest.approx(9.3, rel=0.25)


def test_intervals_widen_with_confidence_and_with_doubt(predictor):
    def width(formula, confidence):
        cell = predictor.predict(formula, confidence=confidence)
        return np.ptp(cell["intervals"]["a"]) / cell["a"]

    widths = [width("Cs3NbTl2Se7", level) for level in (0.5, 0.6, 0.9, 0.97, 0.99)]
    assert widths == sorted(widths)
    assert widths[0] < widths[1] < widths[2]
    assert width("MgO", 0.9) < widths[2] / 5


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
    for request in islice(requests(kind), 10):
        predictor.answer_structures({k: v for k, v in request.items() if k != "top_k"})
for formula in ("SiO2", "Ni80Fe20", "S8", "CaTiO3"):
    predictor.answer_structures({"formula": formula, "count": 20})
predictor.answer_structures({"formula": "SiO2", "space_group": 154})
predictor.answer_structures({"formula": "SiO2", "space_group": 152})
assert compiled_signatures() == before != {}, compiled_signatures().items() - before.items()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def compiled_signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("mlattice.")]
    kernels = {v for module in modules for v in vars(module).values() if isinstance(v, Dispatcher)}
    return {kernel.__qualname__ + kernel.__module__: len(kernel.signatures) for kernel in kernels}


def test_the_public_signatures_can_be_inspected(predictor):
    methods = inspect.getmembers(type(predictor), inspect.isfunction)
    signatures = {name: inspect.signature(method) for name, method in methods}
    assert "top_k" in signatures["predict"].parameters
