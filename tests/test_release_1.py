"""What users stored with release 1.0.0 opens in every later release.

That release wrote the files in release_1/, so never write them again:

- lab-1/: `fit` on 412 made-up cells of all seven systems, sized by atomic radii.
- cells.csv: what it predicted with lab-1, for cells that it was fitted on and for others.
- ingested.csv: `ingest` on eight made-up structures.
"""

import pytest

from mlattice import Predictor, RefusalError
from mlattice_train.table import read_tables
from tests.support import PARAMETERS, ROOT, check_reply, read_csv

STORED = ROOT / "tests" / "release_1"


def rows_of(name):
    return read_csv((STORED / name).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def format_1():
    return Predictor.load(STORED / "lab-1")


@pytest.mark.parametrize(("fitted", "tolerance"), [("1", 0.005), ("0", 0.03)])
def test_a_format_1_folder_gives_its_cells(format_1, fitted, tolerance):
    rows = [row for row in rows_of("cells.csv") if row["fitted"] == fitted]
    assert len(rows) > 5
    for row in rows:
        cell = format_1.predict(row["cell_formula"], z=1, space_group=row["space_group"], top_k=1)
        check_reply(cell)
        expected = [float(row[name]) for name in PARAMETERS]
        assert [cell[name] for name in PARAMETERS] == pytest.approx(expected, rel=tolerance), row


def test_a_format_1_folder_keeps_its_name_elements_and_polymorphs(format_1):
    assert (format_1.version, len(format_1.elements)) == ("lab-1", 17)
    cell = format_1.predict("SrS", top_k=2)
    assert cell["cell_formula"] == "Sr4S4"
    assert [(one["space_group"], one["z"]) for one in cell["candidates"]] == [(225, 4), (186, 2)]


def test_a_format_1_folder_has_computed_cells_and_no_structures(format_1):
    assert format_1.predict("SrS") == format_1.predict("SrS", target="dft")
    with pytest.raises(RefusalError, match="fitted on dft cells alone"):
        format_1.predict("SrS", target="measured")
    reply = format_1.answer_structures("SrS")
    assert reply["structures"] == []
    assert "has no structures" in reply["warnings"][-1]


def test_a_format_1_folder_answers_every_kind_of_request(format_1):
    format_1.warm_up()
    for fields in ({}, {"z": 3}, {"crystal_system": "orthorhombic"}, {"space_group": 225}):
        for formula in ("SrS", "Sr0.5Ca0.5S", "SrCaS2"):
            check_reply(format_1.predict(formula, top_k=5, **fields))


def test_an_ingested_table_is_read_whole():
    table = read_tables([str(STORED / "ingested.csv")], pytest.fail)
    rows = rows_of("ingested.csv")
    assert table["n_atoms"].tolist() == [8, 8, 6, 9, 4, 8, 12, 4]
    assert table["material_id"].tolist() == [row["material_id"] for row in rows]
    for name in ("space_group", *PARAMETERS, *(f"paper_{name}" for name in PARAMETERS)):
        assert table[name].tolist() == pytest.approx([float(row[name]) for row in rows])
