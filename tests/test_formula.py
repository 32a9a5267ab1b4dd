import csv
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Composition, Element

from mlattice.chemistry.counting import count_atoms
from mlattice.chemistry.elements import MASS, NUMBER, OXIDATION_STATES, SYMBOL, WRITING_ORDER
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
        ("\\ce{CuSO4 * 5H2O}", "CuSO9H10"),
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
        ("KBr,", "KBr"),
        ("Sr C O3", "SrCO3"),
        ("C120 H90 Fe", "C120H90Fe"),
        ("Sr CO3", "SrCO3"),
        ("SrZr O3", "SrZrO3"),
        ("NaMn PO4", "NaMnPO4"),
        ("Mg3Si2O5 (OH)4", "Mg3Si2O9H4"),
        ("ZrO 2", "ZrO2"),
        ("Cr 3 C 2", "Cr3C2"),
        ("BaFe 12 O 19", "BaFe12O19"),
        ("Cs 2 AgBiBr 6", "Cs2AgBiBr6"),
        ("Sr 10 (PO 4 ) 6 (OH) 2", "Sr10P6O26H2"),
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
        ("Na20", {"Na": 20}, "Na2O"),
        ("Lioh", {"Li": 1, "O": 1, "H": 1}, "LiOH"),
        ("nafeas", {"Na": 1, "Fe": 1, "As": 1}, "NaFeAs"),
        ("Na CoO2", {"Na": 1, "Co": 1, "O": 2}, "one compound"),
        ("Pr0.5Ca0.5 MnO3", {"Pr": 0.5, "Ca": 0.5, "Mn": 1, "O": 3}, "one compound"),
        ("Ag Au", {"Ag": 1, "Au": 1}, "one compound"),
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
        ("(CuSO4 · 5H2O)2", "outside all brackets"),
        ("\\ce{KBr LiF}", "one formula at a time"),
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
    assert cause in refusal_of(typed)


def refusal_of(text):
    with pytest.raises(RefusalError) as refusal:
        parse(text)
    return str(refusal.value)


@pytest.mark.parametrize("case", [str.lower, str.title, str.upper])
@pytest.mark.parametrize(
    "word", ["barite", "brucite", "sphene", "opal", "silica", "ice", "unknown", "none", "barite 2"]
)
def test_a_word_that_spells_elements_is_refused(word, case):
    assert "is a word" in refusal_of(case(word))


@pytest.mark.parametrize("acronym", ["FTO", "STO", "KTP", "YBCO", "nan"])
def test_an_abbreviation_is_refused(acronym):
    assert "abbreviation" in refusal_of(acronym)


@pytest.mark.parametrize(
    "meant",
    [
        "Cr2O3",
        "Co3O4",
        "Ag2O",
        "Na2O2",
        "ZnFe2O4",
        "Gd3Ga5O12",
        "GdBa2Cu3O6.5",
        "Mg3Si2O5(OH)4",
        "Li(Co0.5Mn0.5)2O4",
        "LiNi0.9Co0.1O2",
        "Ni(H2O)6Cl2",
        "NiSO4*6H2O",
        "Sr5(PO4)3OH",
    ],
)
def test_a_zero_typed_for_the_last_oxygen_is_refused_with_the_fix(meant):
    typed = "0".join(meant.replace("(OH)", "(oh)").rsplit("O", 1)).replace("(oh)", "(OH)")
    assert f"did you mean {meant}?" in refusal_of(typed)


@pytest.mark.parametrize(
    "cell",
    [
        "B105",
        "C10H20",
        "Be208Ti16",
        "Al96P96O408",
        "K3Si204",
        "Ni4H208C132",
        "YB66",
        "Cs4I20",
        "Li(Co)204",
    ],
)
def test_a_large_count_that_is_no_slip_is_read(cell):
    assert composition(cell) == Composition(cell).as_dict()


@pytest.mark.parametrize("formula", ["KBr", "Ge", "SnO2", "Mg 2 Sn"])
@pytest.mark.parametrize(
    "group",
    [" 136", "\t225", " (62)", ", 14", ",194", " #2", " No. 15", " Pnma", " (Fd-3m)", " P3121"],
)
def test_a_space_group_after_the_formula_is_sent_to_its_field(formula, group):
    assert f"send {formula} alone" in refusal_of(formula + group)


@pytest.mark.parametrize("text", ["KBr225", "SnO2136"])
def test_a_space_group_run_into_the_last_count_is_refused(text):
    assert "space_group" in refusal_of(text)


@pytest.mark.parametrize(
    "separator", [" ", ",", ", ", "; ", "\n", "\r\n", "\t", " and ", "/", " + "]
)
@pytest.mark.parametrize(
    "formulas",
    [
        ["KBr", "LiF"],
        ["kbr", "lif"],
        ["ZrO2", "HfO2", "CeO2"],
        ["ZrO 2", "HfO 2"],
        ["NiAl", "CuZn"],
        ["MgO", "Si"],
        ["Ni", "NiO"],
        ["Ca(OH)2", "Sr(OH)2"],
    ],
)
def test_a_pasted_list_is_refused(formulas, separator):
    assert "one formula at a time" in refusal_of(separator.join(formulas))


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
    assert count_atoms(formula.times(1)) == pytest.approx(counts)


def outcome(text):
    try:
        return parse(text)
    except RefusalError as refusal:
        return str(refusal)


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(["Na", "Si", "Xx", "O", "H", "N", "H2O", *"01237", ".5"]), min_size=1)
)
def test_the_path_for_plain_formulas_changes_nothing(pieces):
    text = "".join(pieces)
    assert outcome(text) == outcome(f"{text} ")  # the space sends it through the clean-up


counts = st.sampled_from(["", "2", "13", "0.25"])
terms = st.builds(str.__add__, st.sampled_from(["Na", "C", "O", "Co"]), counts)


@given(
    st.recursive(
        terms,
        lambda inner: st.builds("({}){}".format, st.lists(inner, min_size=1).map("".join), counts),
    )
)
def test_counts_agree_with_pymatgen(text):
    assert count_atoms(text) == pytest.approx(Composition(text).as_dict(), abs=1e-7)


def test_the_periodic_table_is_pymatgens():
    elements = Element.__members__
    assert {name: element.Z for name, element in elements.items()} == NUMBER
    assert {name: element.atomic_mass for name, element in elements.items()} == pytest.approx(MASS)
    in_order = [elements[SYMBOL[number]] for number in WRITING_ORDER]
    electronegativities = [one.data["X"] for one in in_order if one.data.get("X")]
    assert electronegativities == sorted(electronegativities)
    for one in in_order:
        assert set(one.common_oxidation_states) <= set(OXIDATION_STATES[one.symbol])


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
@pytest.mark.parametrize(("table", "column"), [("mp", "cell_formula"), ("measured", "formula")])
def test_every_real_cell_is_read(table, column):
    with gzip.open(SHARED / f"{table}_cells.csv.gz", "rt", encoding="utf-8") as file:
        formulas = {row[column] for row in csv.DictReader(file)}
    assert len(formulas) > 10_000
    assert [text for text in formulas if isinstance(outcome(text), str)] == []


@needs_shared
def test_every_reference_case_is_handled(predictor):
    for case in json.loads((SHARED / "formula_cases.json").read_text(encoding="utf-8")):
        [result] = predictor.predict_many([{"formula": case["input"]}])
        assert ("error" in result) == ("refused" in case), case
        if "composition" in case:
            assert composition(case["input"]) == pytest.approx(case["composition"], abs=1e-4)
            assert bool(result["warnings"]) == case["warns"], case
