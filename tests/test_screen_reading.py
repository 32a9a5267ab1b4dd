"""Tables as people save them give their rows, or a message that names the cause."""

import gzip
import io
import tempfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from mlattice.errors import MlatticeError
from mlattice.screen.inputs import REQUEST_COLUMNS
from mlattice.tables.parquet import write_parts
from mlattice.tables.reading import open_table
from mlattice.tables.table import Choices


def read_path(path, **choices):
    """The table, with its rows as a list."""
    with open_table(
        str(path), ["formula"], REQUEST_COLUMNS, Choices(**choices), or_list=True
    ) as table:
        table.rows = [cells for _, cells in table.rows]
    return table


def read(content, **choices):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path, **choices)


def workbook(hidden=(), **sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "formula,z\nKBr,4\nformula,z\nLiF,4\n",
        "\ufeffformula,z\nKBr,4\n\ufeffFormula , Z,\nLiF,4\n",
        "Formula\nformula,z\nKBr,4\nLiF,4\n",
        "Formula\nMade in May, by the lab\n\nformula;z\nKBr;4\nLiF;4\n",
        "sep=;\nformula;z\nKBr;4\nLiF;4",
    ],
)
def test_titles_and_repeated_headers_are_not_rows(content):
    assert read(content).rows == [["KBr", "4"], ["LiF", "4"]]


@pytest.mark.parametrize("second", ["z,formula", "formula,SG", "Formula ,mass", "formula,z,note"])
def test_a_second_header_with_other_columns_stops_the_run(second):
    with pytest.raises(MlatticeError, match="line 3, is a second header"):
        read(f"formula,z\nKBr,4\n{second}\nLiF,4\n")


def test_the_word_formula_in_a_note_is_not_a_header():
    assert read("formula,from\nKBr,formula\n").rows == [["KBr", "formula"]]


@pytest.mark.parametrize("line", ["SnO2,136", "SnO2;136", "SnO2\t2", "C60,225", "KBr,cubic"])
def test_a_value_beside_a_formula_is_never_part_of_it(line):
    with pytest.raises(MlatticeError, match="no 'formula' column"):
        read(line)
    assert len(read(f"KBr\nLiF\n{line}").rows[2]) == 2


@pytest.mark.parametrize("line", ["TiC0,95", "Li1,2Mn2O4", "(Mg,Fe)O", '"WO2,9"'])
def test_a_comma_that_cannot_part_cells_stays_in_its_formula(line):
    assert read(line).rows == [[line.strip('"')]]


@pytest.mark.parametrize(
    "title", ["SG", "space_group_number", "Space group #", "spacegroup.symbol", "Sp. Gr.", "spg"]
)
def test_a_space_group_is_found_under_its_usual_names(title):
    assert read(f"formula,id,{title}\n").columns == {"formula": 0, "space_group": 2}


@pytest.mark.parametrize(
    ("header", "chosen", "expected"),
    [
        ("formula,Z',Space group #,Space group", {}, {"formula": 0, "space_group": 3}),
        ("formula,Z (measured),z", {}, {"formula": 0, "z": 2}),
        ("formula,SG", {"space_group": ""}, {"formula": 0}),
        ("formula,Phase,z,n", {"formula": "phase", "z": "n"}, {"formula": 1, "z": 3}),
    ],
)
def test_the_closest_name_or_the_users_choice_is_read(header, chosen, expected):
    assert read(header, columns=chosen).columns == expected


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({}, "choose with --column 'space_group=SG'"),
        ({"z": "units"}, "no column 'units' to read as z"),
        ({"colour": "SG"}, "cannot set 'colour'"),
    ],
)
def test_an_unclear_choice_of_columns_is_refused(chosen, cause):
    with pytest.raises(MlatticeError, match=cause):
        read("formula,SG,spg\n", columns=chosen)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_late_first_accent_is_read(encoding, pack):
    note = "Sørensen’s solução – “9 Å³” à 25 °C"
    content = "formula,note\n" + f"KBr,{'x' * 999}\n" * 300 + f"LiF,{note}\n"
    assert read(pack(content.encode(encoding))).rows[-1] == ["LiF", note]


@pytest.mark.parametrize(
    ("note", "encoding"),
    [("样品", "gbk"), ("铁", "gbk"), ("проба", "cp1251"), ("試料です", "cp932"), ("시료", "cp949")],
)
def test_another_script_needs_its_encoding_named(note, encoding):
    content = f"formula,note\nKBr,{note}\n".encode(encoding)
    with pytest.raises(MlatticeError, match=r"line 2, is not .* --encoding"):
        read(content)
    assert read(content, encoding=encoding).rows == [["KBr", note]]


@pytest.mark.parametrize(
    ("first", "second"), [("utf-8", "cp1252"), ("utf-8-sig", "cp1252"), ("cp1252", "utf-8")]
)
def test_mixed_encodings_are_refused_at_their_line(first, second):
    content = ("formula,note\n" + "KBr,Sørensen\n" * 999).encode(first)
    with pytest.raises(MlatticeError, match="line 1001, is not"):
        read(content + "LiF,Sørensen\n".encode(second))


@pytest.mark.parametrize("cell", ["a,b\n" * 50_000, "\nbetween breaks\n", '5" disc'], ids=len)
def test_a_quoted_cell_is_one_cell(cell):
    quoted = cell.replace('"', '""')
    assert read(f'formula,note\nKBr,"{quoted}"\nLiF,x\n').rows == [["KBr", cell], ["LiF", "x"]]


@pytest.mark.parametrize(
    "lines",
    [
        ["KBr,a,b", 'LiF,a,"', 'NaF,a,"', "KI,a,b"],
        ['KBr,",b', "LiF,a,b", 'NaF,",b', 'KI,",b'],
        ['KBr,","', 'LiF,","', "KI,a,b"],
        ["KBr,a,b", '",a,c', '",a,d'],
        ['KBr,a,"open', "LiF,a,b"],
    ],
)
def test_ditto_marks_and_stray_quotes_swallow_no_row(lines):
    assert read("\n".join(["formula,x,y", *lines])).rows == [line.split(",") for line in lines]


def test_the_first_visible_sheet_is_read_and_the_others_are_named():
    sheets = {"Old": [["formula"], ["KBr"]], "New": [["formula"], ["LiF"]]}
    content = workbook(hidden=["Old"], **sheets)
    table = read(content)
    assert table.rows == [["LiF"]]
    assert "sheet 'New'" in table.describe()
    assert table.describe().endswith("Sheets not read (see --sheet): 'Old'.")
    assert read(content, sheet="old").rows == [["KBr"]]
    with pytest.raises(MlatticeError, match=r"no sheet 'Newer'.*'Old', 'New'"):
        read(content, sheet="Newer")
    with pytest.raises(MlatticeError, match="hidden sheet 'Old'"):
        read(workbook(hidden=sheets, **sheets))


@pytest.mark.parametrize(
    ("number_format", "shown"), [("00000", "00007"), ('"S-"000', "S-007"), ("0.00", 7)]
)
def test_an_id_keeps_the_zeros_that_its_format_shows(number_format, shown):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["formula", "id"])
    book.active.append(["KBr", 7])
    book.active["B2"].number_format = number_format
    book.save(content)
    assert read(content.getvalue()).rows == [["KBr", shown]]


def test_a_folder_of_parquet_parts_is_read_in_order(tmp_path):
    parts = [pa.table({"formula": ["KBr"], "n": [n]}) for n in range(12)]
    write_parts(parts[0][:0], parts, tmp_path / "cells")
    (tmp_path / "cells" / "_SUCCESS").touch()
    assert read_path(tmp_path / "cells").rows == [["KBr", n] for n in range(12)]
    with pytest.raises(MlatticeError, match="not one of Parquet files"):
        read_path(tmp_path)
