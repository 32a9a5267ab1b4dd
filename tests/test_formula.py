import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import parse
from mlattice.errors import RefusalError
from tests.support import SHARED, needs_shared


def composition(text):
    formula = parse(text)
    return {SYMBOL[n]: count for n, count in zip(formula.numbers, formula.counts, strict=True)}


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (" Fe2 O3\n", "Fe2O3"),
        ("\ufeffFe₂O₃\u00a0", "Fe2O3"),
        ("Ｆｅ２Ｏ３", "Fe2O3"),
        ("Fe2.00O3.0", "Fe2O3"),
        ("$\\mathrm{Y}_{3}$Al$_5$O$_{12}$", "Y3Al5O12"),
        ("\\ce{BaSO4}", "BaSO4"),
        ("Cr<sub>2</sub>O<sub>3</sub>", "Cr2O3"),
        ("KBr(s)", "KBr"),
        ("[Co(NH3)6]Cl3", "CoN6H18Cl3"),
        ("CuSO4·5H2O", "CuSO9H10"),
        ("CuSO4.H2O", "CuSO5H2"),
        ("CaSO4·½H2O", "CaSO4.5H"),
        ("CaSO4 * 0.5 H2O", "CaSO4.5H"),
        ("3CaO·Al2O3", "Ca3Al2O6"),
        ("Zn0,9Mg0,1O", "Zn0.9Mg0.1O"),
        ("Ba.6K.4BiO3", "Ba0.6K0.4BiO3"),
        ("PbZr1/4Ti3/4O3", "PbZr0.25Ti0.75O3"),
        ("(Ca0.5,Sr0.5)CO3", "Ca0.5Sr0.5CO3"),
        ("Al1Ga0N", "AlN"),
        ("Al1.0Ga0.0N", "AlN"),
    ],
)
def test_other_notations_mean_the_same_without_a_warning(typed, plain):
    assert composition(typed) == pytest.approx(composition(plain))
    assert not parse(typed).warnings


@pytest.mark.parametrize(
    ("typed", "meant", "hint"),
    [
        ("mgo", {"Mg": 1, "O": 1}, "MgO"),
        ("FE2O3", {"Fe": 2, "O": 3}, "Fe2O3"),
        ("TIO2", {"Ti": 1, "O": 2}, "TiO2"),
        ("SNO2", {"S": 1, "N": 1, "O": 2}, "SnO2"),
        ("NaOD", {"Na": 1, "O": 1, "H": 1}, "deuterium"),
        ("Cr203", {"Cr": 203}, "Cr2O3"),
    ],
)
def test_a_guess_comes_with_a_warning(typed, meant, hint):
    assert composition(typed) == meant
    assert hint in parse(typed).warnings[0]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("CuSO4.5H2O", "CuSO4·5H2O"),
        ("CoCl2.6NH3", "CoCl2·6NH3"),
        ("Al2O3.2SiO2", "Al2O3·2SiO2"),
        ("CuSO4 5H2O", "raised dot"),
        ("sno2", "SnO2 or SNO2"),
        ("BaTi03", "BaTiO3"),
        ("Mg0", "MgO"),
        ("Na0H", "NaOH"),
        ("Cu9e99", "too large"),
        ("Cu99999999", "too large"),
        ("((((Cu99999)99999)99999)99999)99999", "too large"),
        ("Cu2+", "ion"),
        ("SO4^2-", "ion"),
        ("Cl-", "ion"),
        ("Mg²⁺", "superscript"),
        ("Na1-xCoO2", "'x' needs a number"),
        ("NaxCoO2", "'x' needs a number"),
        ("MgOy", "'y' needs a number"),
        ("CeO2−δ", "'δ' needs a number"),
        ("(Ca,Sr)CO3", "ratio"),
        ("β-Ga2O3", "space_group"),
        ("4H-SiC", "space_group"),
        ("Fe(III)2O3", "oxidation state"),
        ("ZnS:Cu", "dopant"),
        ("Garnet", "not a formula"),
        ("iron", "write Fe"),
        ("MX2", "'M' is not an element"),
        ("Mg(OH2", "not closed"),
        ("Mg(OH]2", "closes nothing"),
        ("2KCl", "start with a number"),
        ("  ", "empty"),
        ("42", "no element"),
        ("Mg\u041e", "Cyrillic"),
        ("Li1/0", "divides by zero"),
        ("(" * 11 + "Cu" + ")" * 11, "10 deep"),
        ("Cu" * 251, "500"),
        ("".join(SYMBOL[n] for n in range(20, 51)), "30"),
    ],
)
def test_a_refusal_names_the_cause(typed, cause):
    with pytest.raises(RefusalError) as refusal:
        parse(typed)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "is_cell"),
    [
        ("K4Br4", True),
        ("Fe2", True),
        ("KBr", False),
        ("Li2O2", False),
        ("Li4O4", True),
        ("N2", False),
    ],
)
def test_only_counts_with_a_common_factor_are_a_whole_cell(text, is_cell):
    assert parse(text).is_cell == is_cell


@given(
    st.dictionaries(
        st.sampled_from([SYMBOL[n] for n in range(3, 95)]),
        st.integers(1, 60) | st.integers(1, 4000).map(lambda n: n / 1000),
        min_size=1,
        max_size=8,
    ),
    st.randoms(),
)
def test_counts_survive_writing_and_any_order(counts, random):
    parts = [f"({symbol}{count})" for symbol, count in counts.items()]
    formula = parse("".join(parts))
    random.shuffle(parts)
    assert parse("".join(parts))[:4] == formula[:4]
    assert composition(formula.times(1)) == pytest.approx(counts)


@settings(max_examples=1000)
@given(st.text("NaClOHFeD0123.,()[]{}·*/-+_$ xe₂½\u200b", max_size=14) | st.text(max_size=8))
def test_any_text_is_read_or_refused(text):
    try:
        formula = parse(text)
    except RefusalError as refusal:
        assert str(refusal).endswith((".", "?"))  # noqa: PT017 - either outcome is allowed
    else:
        assert min(formula.counts) > 0
        assert formula.n_atoms <= 20_000


@needs_shared
def test_every_reference_case_is_handled(predictor):
    for case in json.loads((SHARED / "formula_cases.json").read_text(encoding="utf-8")):
        [result] = predictor.predict_many([{"formula": case["input"]}])
        assert ("error" in result) == ("refused" in case), case
        if "composition" in case:
            assert composition(case["input"]) == pytest.approx(case["composition"], abs=1e-4)
            assert bool(result["warnings"]) == case["warns"], case
