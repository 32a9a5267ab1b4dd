"""Training tables as crystallographers type them, and as programs write them."""

from dataclasses import replace

import gemmi
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlattice.errors import MlatticeError
from mlattice.tables.table import Choices
from mlattice_train.settings import completed, settings_of
from mlattice_train.symmetry import parameters_of, vectors_of
from mlattice_train.table import PAPER_PARAMETERS, read_tables
from mlattice_train.tables.axes import standard_axes
from mlattice_train.tables.volumes import plausible_cells
from tests.support import PARAMETERS, made_up_cells, write_csv

CELL = "cell_formula,space_group,a,b,c,alpha,beta,gamma"
FERRITE = "Y4Fe4O12,62,5.59,7.6,5.28,90,90,90"
INGESTED = f"material_id,{CELL},{','.join(PAPER_PARAMETERS)},e_hull"
PAPER = "5.28,5.59,7.6,90,90,90"


@pytest.fixture
def read(tmp_path):
    def table_and_messages(*texts):
        paths = [tmp_path / f"{index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        messages = []
        return read_tables([*map(str, paths)], messages.append), "\n".join(messages)

    return table_and_messages


@pytest.mark.parametrize(
    ("typed", "group", "z", "cell"),
    [
        ("Pbnm,5.28,5.59,7.6,,,", 62, 1, [5.59, 7.6, 5.28, 90, 90, 90]),
        ("P 21/b 21/n 21/m,5.28,5.59,7.6,,,", 62, 1, [5.59, 7.6, 5.28, 90, 90, 90]),
        ("Bbem,4,5,6,,,", 64, 1, [6, 4, 5, 90, 90, 90]),
        ("Pmmm,6,4,5,,,", 47, 1, [4, 5, 6, 90, 90, 90]),
        ("P2₁/n,3,5,4,,90,", 14, 1, [3, 5, 5, 90, 126.8699, 90]),
        ("I2/a,4,7,3,,90,", 15, 1, [5, 7, 3, 90, 126.8699, 90]),
        ("P21/b,4,6,5,90,90,80", 14, 1, [4, 5, 6, 90, 100, 90]),
        ("R-3m,4,,,60,,", 166, 3, [4, 4, 9.798, 90, 90, 120]),
        ("166,4,4,4,60,60,60", 166, 3, [4, 4, 9.798, 90, 90, 120]),
        ("R-3m,4,,20,,,", 166, 1, [4, 4, 20, 90, 90, 120]),
        ("Fm-3m,7.0655(12),,,,,", 225, 1, [7.0655] * 3 + [90] * 3),
        ("P63/mmc,3.2 ± 0.1,-,5.2 Å,,,120°", 194, 1, [3.2, 3.2, 5.2, 90, 90, 120]),
        ("F4/mmm,4,,5,,,", 139, 0.5, [2.8284, 2.8284, 5, 90, 90, 90]),
        ("P-1,6,5,4,100,100,100", 2, 1, [4, 5, 6, 100, 100, 100]),
    ],
)
def test_typed_cells_come_out_in_the_standard_setting(read, typed, group, z, cell):
    table, _ = read(f"{CELL}\nK4I4,{typed}")
    [row] = table.to_dict("records")
    assert (row["space_group"], row["z"], row["standard_axes"]) == (group, z, True)
    assert [row[name] for name in PARAMETERS] == pytest.approx(cell, abs=1e-4)


@given(
    st.integers(3, 74), st.integers(0, 17), st.permutations([5.1, 7.3, 11.9]), st.floats(92, 118)
)
def test_every_setting_of_a_cell_gives_one_standard_cell(group, index, edges, beta):
    settings = settings_of(group)
    cell = completed([*edges, 90, beta if group < 16 else 90, 90], settings[0])
    setting = settings[index % len(settings)]
    change = np.array(gemmi.SpaceGroup(f"{setting.symbol}:{setting.choice}".strip(":")).basisop.rot)
    typed = parameters_of(np.linalg.inv(change / 24).T @ vectors_of(cell))
    expected = standard_axes(settings[0].symbol, cell, vouched=False).cell
    assert standard_axes(setting.symbol, typed, vouched=False).cell == pytest.approx(expected)


def test_a_guess_at_a_formula_is_reported(read):
    table, messages = read("formula,z,space_group,a\nkbr,4,225,6.6\nKHCO3,4,225,7\nKI,4,225,7")
    assert len(table) == 3
    assert [f"line {line}:" in messages for line in (2, 3, 4)] == [True, False, False]


def test_the_users_choices_say_how_to_read_a_table(tmp_path):
    (tmp_path / "lab.csv").write_text("Фаза,z,SG,a\nKBr,4,225,6.6", "cp1251")
    choices = Choices("cp1251", columns={"formula": "Фаза"})
    table = read_tables([str(tmp_path / "lab.csv")], pytest.fail, choices=choices)
    assert table[["formula", "space_group"]].to_numpy().tolist() == [["KBr", 225]]


def test_columns_that_symmetry_implies_may_be_absent(read):
    table, messages = read(
        "formula,Z,space group,a (Å),b,c,β\nKI,4,225,7.07\nKI,2,P21/m,4,5,6,99\n"
        "KI,2,136,4\nKI,2,P21/m,4,5,6\nKI,4,225,7,8\nKI,4,225,7.0.7"
    )
    assert table["beta"].tolist() == [90, 99]
    for cause in ("4: c is missing", "5: beta is missing", "6: a = 7 does not", "7: a is not a"):
        assert f"line {cause}" in messages


@pytest.mark.parametrize(
    ("text", "is_proven"),
    [
        (f"{CELL}\n{FERRITE}", False),
        (f"material_id,{CELL},e_hull\nrun-7,{FERRITE},-0.001", False),
        (f"{CELL}\nK4I4,P21/c,4,6,5,90,90,100", False),
        (f"{CELL},standard_axes\n{FERRITE.replace('62', 'Pnma')},0", False),
        (f"{CELL},standard_axes\n{FERRITE},1", True),
        (f"{CELL},e_hull\n{FERRITE},0.02", True),
        (f"material_id,{CELL}\nmp-1234567,{FERRITE}", True),
        (f"{INGESTED}\nferrite,{FERRITE},{PAPER},", True),
        (f"{CELL}\nK4I4,47,6,5,4,90,90,90", True),
    ],
)
def test_a_bare_number_does_not_prove_the_axes(read, text, is_proven):
    assert read(text)[0]["standard_axes"].tolist() == [is_proven]


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        (f"{CELL}\n{FERRITE}", ["measured"]),
        (f"{CELL},e_hull\n{FERRITE},0\n{FERRITE},", ["dft", "dft"]),
        (f"{CELL},e_hull,target\n{FERRITE},0,Measured\n{FERRITE},0,", ["measured", "dft"]),
        (
            f"{INGESTED}\nown,{FERRITE},{PAPER},-0.001\nCONTCAR,{FERRITE},{PAPER},",
            ["measured", "dft"],
        ),
    ],
)
def test_the_target_is_stated_or_follows_the_energies(read, text, targets):
    assert read(text)[0]["target"].tolist() == targets


def test_sites_are_joined_and_wrong_ones_cost_no_cell(read, tmp_path):
    cells = (
        "material_id,cell_formula,space_group,a,sites\nx,K4I4,225,7,\ny,K4Br4,225,6.6,\n"
        "z,Pd4,225,3.9,Pd 4 0 0 0\nv,Pt4,225,3.9,Pt four\nw,Au4,225,4.1,"
    )
    orbits = (
        "material_id,element,multiplicity,x,y,z\nx,K,4,0,0,0\ny,K,4,0,0,0\nx,I,4,6000,6000,6000"
    )
    table, messages = read(orbits, cells)
    assert table["sites"][0].tolist() == [[19, 4, 0, 0, 0], [53, 4, 0.5, 0.5, 0.5]]
    assert table["sites"].notna().tolist() == [True, False, True, False, False]
    assert "line 3: The cell is kept without its sites: they hold K4, not K4Br4" in messages
    assert "line 5" in messages
    pd.read_csv(tmp_path / "0.csv").to_parquet(tmp_path / "0.parquet")
    again = read_tables([str(tmp_path / "1.csv"), str(tmp_path / "0.parquet")], print)
    assert again["sites"][0].tolist() == table["sites"][0].tolist()


def test_a_compound_on_both_sides_goes_to_train(read):
    head = "cell_formula,space_group,a,split\n"
    table, messages = read(head + "K4I4,225,7,test\nPd4,225,4,test", head + "KI,221,4,train")
    assert table["split"].tolist() == ["train", "test", "train"]
    assert "Moved 1 test rows" in messages


def test_solid_solutions_of_the_same_elements_share_a_side(read):
    rows = [f"Pd0.{n}Pt0.{100 - n},4,225,3.9" for n in range(11, 49)]
    table, _ = read("\n".join(["formula,z,space_group,a", *rows, "PdPtRhIrAu,0.8,225,3.9"]))
    assert table["split"][:-1].nunique() == 1
    assert table["n_atoms"].tolist() == pytest.approx([4] * len(table))


def scaled(tmp_path, name, factor):
    rows = [[*r[:2], *(edge * factor for edge in r[2:5]), *r[5:]] for r in made_up_cells()]
    return str(write_csv(tmp_path / name, rows[:40:3]))


@pytest.mark.parametrize(("unit", "factor"), [("bohr", 1.8897), ("nm", 0.1), ("pm", 100)])
def test_a_table_in_another_unit_is_refused_by_name(predictor, tmp_path, unit, factor):
    table = read_tables([scaled(tmp_path, "a.csv", 1), scaled(tmp_path, "b.csv", factor)], print)
    with pytest.raises(MlatticeError, match=rf"b\.csv seem to be in {unit}"):
        plausible_cells(table, predictor.model.elements, print)


def test_absurd_rows_are_dropped_even_of_elements_that_the_model_lacks(predictor, read):
    table, _ = read("cell_formula,space_group,a\nCs2,229,6.1\nCs2,229,20\nCs2,229,1\nPd4,225,3.9")
    cells = predictor.model.elements.cells.copy()
    cells[55] = 0
    messages = []
    kept = plausible_cells(table, replace(predictor.model.elements, cells=cells), messages.append)
    assert kept["line"].tolist() == [2, 5]
    assert "line 3: the cell is mostly vacuum" in messages[0]
