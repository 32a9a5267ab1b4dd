"""The page at `/`, with a pasted list or a spreadsheet."""

import openpyxl
import pytest
from playwright.sync_api import expect

from mlattice.limits import MAX_BODY_BYTES
from tests.browsing import ask, downloaded, press
from tests.serving import workbook
from tests.support import METALS, read_csv

SAMPLES = [
    ["Sample", "Formula", "Space group"],
    ["=1+1", "TiO2", "I41/amd"],
    ["Å-2", "<b>Zz</b>", ""],
]


def bring(page, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Open a spreadsheet")
    chooser.value.set_files({"name": name, "mimeType": "", "buffer": content})


def test_a_pasted_list_gives_a_row_for_each_and_a_table_to_download(page, server, predictor):
    formulas = [f"{metal}F2" for metal in METALS[:19]] + ["CuSO4·5H2O"]
    page.goto(f"{server.url}/?crystal_system=monoclinic")
    ask(page, "\r\n".join([*formulas, "", "NaxCoO2"]))
    expect(page.get_by_role("status").first).to_contain_text("21 rows: 20 predicted, 1 refused")
    expect(page.locator("#rows tbody th a")).to_have_text(formulas)
    expect(page.locator("#rows a").last.locator("sub")).to_have_text(["4", "2"])
    rows = read_csv(downloaded(page, "Download CSV").path().read_text(encoding="utf-8"))
    for formula, row in zip(formulas, rows, strict=False):
        cell = predictor.predict(formula, crystal_system="monoclinic")
        assert (row["formula"], float(row["a"])) == (formula, cell["a"])
    assert [bool(row["error"]) for row in rows] == [False] * 20 + [True]


def test_rows_of_different_kinds_say_which_they_are(page, server):
    page.goto(server.url)
    ask(page, "formula\ttarget\nKBr\tdft\nKBr\t")
    expect(page.locator("#rows tbody th")).to_contain_text(["dft", "measured"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("lab.xlsx", workbook(SAMPLES), id="xlsx"),
        pytest.param("lab.csv", "\r\n".join(map(";".join, SAMPLES)).encode("cp1252"), id="csv"),
    ],
)
def test_a_spreadsheet_keeps_its_columns_as_text(page, server, name, content):
    page.goto(server.url)
    bring(page, name, content)
    expect(page.locator("#rows tbody th")).to_contain_text(["TiO2", "<b>Zz</b>"])
    download = downloaded(page, "Download for Excel")
    assert download.suggested_filename == "lab-cells.xlsx"
    with download.path().open("rb") as file:
        samples = openpyxl.load_workbook(file).active["A"]
    assert [(cell.value, cell.data_type) for cell in samples] == [(r[0], "s") for r in SAMPLES]
    text = downloaded(page, "Download CSV").path().read_text(encoding="utf-8")
    assert [row["Sample"] for row in read_csv(text)] == ["'=1+1", "Å-2"]


def test_a_list_has_the_chosen_kind_of_cell_and_marks_known_compounds(page, server):
    page.goto(f"{server.url}/?target=dft")
    ask(page, "NaCl\nRb0.37Tl0.63Br")
    expect(page.locator("#table-read")).to_contain_text("as DFT would compute")
    expect(page.locator("#rows tbody th")).to_have_text(["NaClknown", "Rb0.37Tl0.63Br"])
    expect(page.locator("#rows [data-label='Space group']").first).to_contain_text("-3m")


def test_columns_pasted_from_a_spreadsheet_stay_in_place(page, server):
    page.goto(server.url)
    ask(page, "\tformula\tz\n0\tMgO\t2\n1\tCaO\t\n")
    expect(page.locator("#rows [data-label=z]")).to_have_text(["2", "4"])


def test_a_row_opens_its_cell_and_back_and_reload_return_to_the_table(page, server):
    page.goto(server.url)
    bring(page, "lab.xlsx", workbook(SAMPLES))
    page.get_by_role("link", name="TiO").click()
    expect(page.locator("#title")).to_contain_text("I41/amd")
    page.go_back()
    page.reload()
    expect(page.locator("#table-read")).to_contain_text("lab.xlsx")


def test_a_list_too_long_for_a_link_is_shown_in_parts_and_survives_a_reload(page, server):
    page.goto(server.url)
    ask(page, "\n".join(["Li4Ti5O12"] * 250))
    expect(page.locator("#rows tbody tr")).to_have_count(200)
    assert page.url == f"{server.url}/"
    page.reload()
    press(page, "Show more")
    expect(page.locator("#rows tbody tr")).to_have_count(250)


def test_a_file_that_cannot_be_used_names_the_cause(page, server):
    page.goto(server.url)
    bring(page, "masses.csv", b"sample,mass\nA1,0.25\n")
    expect(page.locator("#formula-error")).to_contain_text("masses.csv has no 'formula' column")
    bring(page, "vast.csv", b"\n" * (MAX_BODY_BYTES + 1))
    expect(page.locator("#form-error")).to_contain_text(f"larger than {MAX_BODY_BYTES >> 20} MiB")
