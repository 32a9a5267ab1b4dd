"""Tables that are sent to `/screen`."""

import gzip
import io
import zipfile

import pytest

from mlattice.limits import MAX_BATCH, MAX_TABLE_BYTES
from mlattice.web import screening
from tests.serving import in_process, workbook
from tests.support import command

TABLE = "id;formula;z\n007;MgO;\n008;GaAs;4\n009;Zz;\n010;KF;4;stray\n"


def padded_workbook():
    stream = io.BytesIO(workbook([["formula"], ["KF"]]))
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("padding", bytes(MAX_TABLE_BYTES))
    return stream.getvalue()


def test_the_file_is_what_the_command_writes(client):
    served = client.post("/screen?format=csv", content=TABLE)
    written = command("mlattice", "screen", "-", input=TABLE)
    assert served.text.splitlines() == written.stdout.splitlines()


def test_each_row_has_its_request_and_its_result_or_error(client):
    rows = client.post("/screen?z=2", content=TABLE).json()["rows"]
    assert [row["request"]["z"] for row in rows] == ["2", "4", "2", "4"]
    assert [row["result"]["cell_formula"] for row in rows] == ["Mg2O2", "Ga4As4", None, None]
    assert "more cells than the header" in rows[3]["result"]["error"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(lambda: b"", "is empty", id="empty"),
        pytest.param(lambda: b"a,b\n1,2\n", "add a header that names one. ", id="no header"),
        pytest.param(lambda: b"formula,sg,spg\nKF,1,2\n", "rename one.", id="two columns"),
        pytest.param(lambda: "formula\nОбразец".encode("cp1251"), "as UTF-8.", id="encoding"),
        pytest.param(lambda: workbook([["formula"]])[:900], "Cannot read", id="cut short"),
        pytest.param(lambda: gzip.compress(b"KF"), "compressed", id="gzip"),
        pytest.param(lambda: b"KF\n" * (MAX_BATCH + 1), "10,000 rows", id="long"),
        pytest.param(lambda: b"formula" + b",x" * 999 + b"\nKF" * 600, "500,000 cells", id="wide"),
        pytest.param(padded_workbook, "when unpacked", id="packed"),
        pytest.param(
            lambda: workbook([["formula"], *[["x" * 30_000]] * 1200]), "of text", id="repeated"
        ),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_cause(client, content, cause):
    response = client.post("/screen?name=lab", content=content())
    assert response.status_code == 422
    [problem] = response.json()["detail"]
    assert cause in problem["msg"]
    assert "--" not in problem["msg"]


def test_reading_stops_when_its_time_is_up(predictor, monkeypatch):
    monkeypatch.setattr(screening, "MAX_TABLE_SECONDS", 0.01)
    response = in_process(predictor).post("/screen", content=workbook([["formula"], ["KF"]]))
    assert "took over" in response.json()["detail"][0]["msg"]


@pytest.mark.parametrize("query", ["format=pdf", "spacegroup=225"])
def test_a_bad_query_is_refused_by_name(client, query):
    [problem] = client.post(f"/screen?{query}", content="KF").json()["detail"]
    assert problem["loc"] == ["query", query.partition("=")[0]]
