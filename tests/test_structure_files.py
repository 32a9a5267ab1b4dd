"""CIFs and POSCARs as real programs write them."""

import pytest

from mlattice_train.structures.reading import read_structures

SALT = ["K1 0 0 0 1", "I1 .5 .5 .5 1"]
DIAMOND = ["Sn1 .125 .125 .125 1"]
TAGS = {
    "symbol": "_symmetry_space_group_name_H-M",
    "hall": "_space_group_name_Hall",
    "number": "_space_group_IT_number",
    "formula": "_chemical_formula_sum",
    "z": "_cell_formula_units_Z",
    "r": "_refine_ls_R_factor_all",
}
CELL = [f"length_{x}" for x in "abc"] + [f"angle_{x}" for x in ("alpha", "beta", "gamma")]


def cif(sites=SALT, cell=(7.07,) * 3, operations=(), axes="fract", **stated):
    lines = ["data_x", *(f"_cell_{tag} {value}" for tag, value in zip(CELL, cell, strict=False))]
    lines += [f"{TAGS[name]} '{value}'" for name, value in stated.items()]
    if operations:
        lines += ["loop_", "_symmetry_equiv_pos_as_xyz", *operations]
    columns = ["label", *(f"{axes}_{axis}" for axis in "xyz"), "occupancy"]
    return "\n".join([*lines, "loop_", *(f"_atom_site_{name}" for name in columns), *sites, ""])


GOOD = cif(symbol="F m -3 m")


@pytest.fixture
def read(tmp_path):
    def rows_and_messages(text, name="x.cif", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        messages = []
        rows = read_structures(
            [tmp_path / name], messages.append, target=None, with_paper_cell=True
        )
        return rows, "\n".join(messages[:-1])

    return rows_and_messages


# fmt: off
SILENT = {
    "old symbol": (cif(symbol="F m 3 m"), "K4I4", 225),
    "full symbol": (cif(symbol="F 4/m -3 2/m"), "K4I4", 225),
    "Hall symbol": (cif(hall="-F 4 2 3"), "K4I4", 225),
    "number": (cif(number=225), "K4I4", 225),
    "only a": (cif(cell=["7.07(2)"], symbol="Fm-3m"), "K4I4", 225),
    "capitals": (GOOD.upper(), "K4I4", 225),
    "dotted tags": (GOOD.replace("_cell_", "_cell.").replace("_site_", "_site."), "K4I4", 225),
    "no block name": (GOOD.replace("data_x", "Exported on Monday").partition("\n")[2], "K4I4", 225),
    "title": ("Exported on Monday\n" + GOOD, "K4I4", 225),
    "text field": (GOOD + "_note\n;\ndata_\nby Müller\n;\n", "K4I4", 225),
    "paper first": ("data_global\n_journal_year 1950\n" + GOOD, "K4I4", 225),
    "Cartesian": (cif(["K 0 0 0 ?", "I 3.535 0 0 ."], axes="Cartn", number=225), "K4I4", 225),
    "origin 2": (cif(DIAMOND, [6.49], symbol="F d -3 m :2"), "Sn8", 227),
    "origin Z": (cif(DIAMOND, [6.49], symbol="F d -3 m Z"), "Sn8", 227),
    "origin S": (cif(["Sn 0 0 0 1"], [6.49], symbol="F d -3 m S"), "Sn8", 227),
    "origin by Z": (cif(DIAMOND, [6.49], symbol="Fd-3m", formula="Sn", z=8), "Sn8", 227),
    "origin by bonds": (cif(["Sn 0 0 0 1"], [6.49], symbol="Fd-3m"), "Sn8", 227),
    "R axes": (cif(["Sb .233 .233 .233 1"], [4.51] * 3 + [57.1] * 3, number=166), "Sb6", 166),
    "H axes": (cif(["Sb 0 0 .233 1"], [4.31, 4.31, 11.27], symbol="R -3 m"), "Sb6", 166),
    "thirds": (cif(["Zn .333 .667 .25 .9"], [2.66, 2.66, 4.95], number=194), "Zn1.8", 194),
    "listed twice": (cif([*SALT, "K2 .5 .5 0 1"], number=225), "K4I4", 225),
    "split site": (cif(["K 0 0 0 1", "I .51 .51 .51 .125"], number=225), "K4I4", 225),
    "shared site": (cif(["K 0 0 0 .3", "Rb 0 0 0 .7", SALT[1]], number=225), "K1.2Rb2.8I4", 225),
    "hydroxyl": (cif([SALT[0], "OH .5 .5 .5 1"], number=225, formula="K O H"), "K4H4O4", 225),
    "ammonium": (cif(["NH4 0 0 0 1", SALT[1]], number=225), "H16I4N4", 225),
    "not cobalt": (cif(["Ti1 0 0 0 1", "CO1 .5 .5 .5 1"], [4.33], number=225), "Ti4C4", 225),
    "cobalt": (cif(["CO1 0 0 0 1", "O1 .5 .5 .5 1"], [4.26], number=225), "Co4O4", 225),
    "slight distortion": (
        cif(["K 0 0 0 1", "I .5 .5 .505 1"], [4.1, 4.1, 4.11], symbol="P4mm"), "KI", 99
    ),
    "relaxed P1": (cif(["K 0 0 0 1", "I .5 .5 .505 1"], [4.1, 4.1, 4.11], symbol="P1"), "KI", 221),
    "refined P1": (
        cif(["K 0 0 0 1", "I .5 .5 .505 1"], [4.1] * 3, symbol="P1", formula="K I H", r=0.03),
        "KHI", 1,
    ),
}
SETTLED = {
    "no centring": (
        cif(operations=["x,y,z", "-x,-y,-z"], symbol="Fm-3m", formula="K I", z=4),
        "K4I4", 225, "groups 2 and 225",
    ),
    "not a group": (cif(operations=["x,y,z", "y,z,x"], number=225), "K4I4", 225, "not all those"),
    "wrong Z": (cif(number=225, formula="K I", z=2), "K4I4", 225, "Z = 2"),
    "higher symmetry": (cif(symbol="F 2 3"), "K4I4", 225, "states group 196"),
    "misplaced atom": (
        cif(["K .5 .5 .5 1", "Ca 0 0 0 1", "F .2 0 0 1"], [9], number=221, formula="K Ca F3"),
        "KCaF3", 221, "formula is believed",
    ),
    "ideal formula": (
        cif(["K 0 0 0 .8", "Rb 0 0 0 .2", SALT[1]], number=225, formula="K I", z=4),
        "K3.2Rb0.8I4", 225, "occupancies are believed",
    ),
}
REFUSED = {
    "unknown symbol": (cif(symbol="F q 3 m"), "not a space group"),
    "wrong cell": (cif(cell=[7, 7, 9, 90, 90, 90], number=225), "does not have the symmetry"),
    "undecided": (cif(operations=["x,y,z"], number=225), "no formula and Z decide"),
    "other compound": (cif(number=225, formula="Li F"), "its formula is LiF"),
    "no element": (cif(["Q1 0 0 0 1"], number=225), "names no element"),
    "no position": (cif(["? ? ? ? ?"], number=225), "no atom sites"),
    "broken syntax": (GOOD + "K3 0 0\n", "syntax is broken at line 19"),
    "open quote": (GOOD + "_title 'half\n", "syntax is broken"),
}
# fmt: on


@pytest.mark.parametrize(("text", "contents", "group"), SILENT.values(), ids=SILENT)
def test_each_way_of_writing_a_cif_gives_its_cell(read, text, contents, group):
    [row], messages = read(text)
    assert (row["cell_formula"], row["space_group"], messages) == (contents, group, "")


@pytest.mark.parametrize(("text", "contents", "group", "note"), SETTLED.values(), ids=SETTLED)
def test_a_contradiction_that_can_be_settled_is_still_reported(read, text, contents, group, note):
    [row], messages = read(text)
    assert (row["cell_formula"], row["space_group"]) == (contents, group)
    assert note in messages


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_block_is_named_and_loses_no_other(read, text, cause):
    rows, messages = read(GOOD + text + GOOD)
    assert [row["material_id"] for row in rows] == ["x", "x#3"]
    assert "block 2" in messages
    assert cause in messages


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends_change_nothing(read, encoding):
    text = (GOOD + "_publ_author_name Müller\n").replace("\n", "\r\n")
    assert read(text, encoding=encoding) == read(GOOD)


def test_only_ordered_and_fully_located_structures_have_sites(read):
    assert read(GOOD)[0][0]["sites"].startswith("K 4 0 0 0; I 4 ")
    for kind in ("shared site", "hydroxyl", "ammonium", "thirds"):
        assert read(SILENT[kind][0])[0][0]["sites"] is None


def test_a_cif_in_another_setting_gives_the_standard_axes(read):
    sites = ["Y .98 .07 .25 1", "Fe 0 .5 0 1", "O1 .11 .46 .25 1", "O2 .69 .3 .06 1"]
    [row], _ = read(cif(sites, [5.28, 5.59, 7.6], symbol="P b n m"))
    assert [row[name] for name in ("cell_formula", *"abc")] == ["Y4Fe4O12", 5.59, 7.6, 5.28]


@pytest.mark.parametrize(
    ("scale", "edges"), [("2 ! Å", [4, 4, 6]), ("2 2 3", [4, 4, 9]), ("-96", [4, 4, 6])]
)
def test_every_kind_of_poscar_scale_moves_cartesian_atoms_too(read, scale, edges):
    text = f"t\n{scale}\n2 0 0\n0 2 0\n0 0 3\nTl I\n1 1\nCartesian\n0 0 0\n1 1 1.5\n"
    [row], _ = read(text, "POSCAR")
    assert [row[name] for name in ("space_group", *"abc", "target")] == [123, *edges, "dft"]
