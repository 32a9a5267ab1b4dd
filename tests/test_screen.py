import io
import os
import resource
import signal
import subprocess
import sys
from datetime import datetime
from itertools import islice
from unittest.mock import Mock

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import formulas
from mlattice.cli.main import main
from tests.support import ROOT, command, read_csv, until, write_csv

CLEAN = "id,formula,crystal_system,z\n1,NaN,,\n2,Zz,,\n3,CuSO4·5H2O,triclinic,2\n"


class Screen:
    """Runs the command in this process."""

    def __init__(self, folder, capture):
        self.folder, self.capture, self.summary = folder, capture, ""

    def __call__(self, content, *options, name="in.csv"):
        """Its standard output, or its error."""
        path = self.folder / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        try:
            status = main(["screen", str(path), *map(str, options)])
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        output, self.summary = (text.decode() for text in self.capture.readouterr())
        return self.summary if status else output


@pytest.fixture
def screen(tmp_path, capsysbinary):
    return Screen(tmp_path, capsysbinary)


def test_users_columns_and_order_stay_around_a_bad_row(screen, predictor):
    rows = read_csv(screen(CLEAN))
    assert [(row["id"], bool(row["error"])) for row in rows] == [("1", 0), ("2", 1), ("3", 0)]
    expected = predictor.predict("NaN")
    assert rows[0]["cell_formula"] == expected["cell_formula"]
    assert [float(rows[0][name]) for name in ("a_low", "a_high")] == expected["intervals"]["a"]
    assert (rows[0]["z"], rows[2]["predicted_z"]) == ("", "2")


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n")).encode(),
        ("Formula,,,\nRun 4; by the lab\n\n" + CLEAN.replace("\n", "\n,,,\n\n")).encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_result(screen, saved):
    assert screen(saved) == screen(CLEAN)


def test_columns_are_found_in_any_case_and_spacing(screen):
    [row] = read_csv(screen(" FORMULA ;Space Group;Z\nZn0,9Mg0,1O;P63mc;2,0\n"))
    assert (row["cell_formula"], row["crystal_system"]) == ("Mg0.2Zn1.8O2", "hexagonal")


def test_a_list_on_standard_input_needs_no_header():
    result = command("mlattice", "screen", "-", input="MgO\n\nGa0,5In0,5As\n(Mg,Fe)O\n")
    assert [bool(row["a"]) for row in read_csv(result.stdout)] == [True, True, False]
    assert "2 predicted, 1 refused" in result.stderr


def test_stray_quotes_and_extra_cells_lose_no_row(screen):
    rows = read_csv(screen('formula,note\nMgO,"open\nCaO,x,y\nSrO,"two\nlines"\n'))
    assert [row["note"] for row in rows] == ['"open', "x", "two\nlines"]
    assert rows[1]["error"].endswith("extra cells are: y")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("name,mass\nMgO,40\n", "no 'formula' column"), ("", "empty"), ("formula,Formula\n", "two")],
)
def test_an_unclear_table_is_refused_with_the_cause(screen, content, cause):
    assert cause in screen(content)


def test_text_stays_text_in_a_spreadsheet(screen, tmp_path):
    content = "formula,=note,shift\n=1+1,@SUM(A1),-1.5\n"
    [row] = read_csv(screen(content))
    assert (row["formula"], row["'=note"], row["shift"]) == ("'=1+1", "'@SUM(A1)", "-1.5")
    screen(content, "-o", tmp_path / "out.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_excel_is_read_from_the_sheet_with_formulas(screen, tmp_path):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    day = datetime(2026, 5, 1)
    for row in (["Batch 4"], [], ["Formula", "z", "day", "sum"], ["MgO", 4.0, day, "=1+1"]):
        sheet.append(row)
    book.save(content)
    screen(content.getvalue(), "-o", tmp_path / "out.xlsx", name="in.xlsx")
    _, row = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert row[:5] == ("MgO", 4, day, "=1+1", "Mg4O4")


def test_parquet_keeps_its_types(screen, tmp_path):
    table = pd.DataFrame({"formula": ["NaN", None], "z": [None, 2.0], "n": [1, 2**60]})
    screen(table.to_parquet(), "-o", tmp_path / "out.parquet", name="in.parquet")
    result = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(result[table.columns], table)
    assert result["error"].notna().tolist() == [False, True]


def test_the_input_is_never_overwritten(screen, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    assert "never overwritten" in screen(CLEAN, "-o", tmp_path / "link.csv")
    assert (tmp_path / "in.csv").read_text() == CLEAN


def test_the_summary_names_what_was_read(screen):
    [row] = read_csv(screen("Anatase\nFormula,SG,note\nTiO2,141,Å\n".encode("cp1252")))
    assert row["cell_formula"] == "Ti4O8"
    assert "header on line 2, as Windows-1252" in screen.summary
    assert "formula from 'Formula', space_group from 'SG'." in screen.summary


def test_options_name_the_columns_and_the_encoding(screen):
    content = "Composition,Space group,Space group #,名\nTiO2,?,141,样品\n".encode("gbk")
    options = ["--encoding", "gbk", "--column", "space group=Space group #"]
    assert "--column formula=HEADER" in screen(content, *options)
    [row] = read_csv(screen(content, *options, "--column", "formula=Composition"))
    assert (row["cell_formula"], row["名"]) == ("Ti4O8", "样品")


def test_a_row_asks_for_its_own_kind_of_cell_and_the_option_for_the_rest(screen, predictor):
    content = "formula,Target\nKBr,Measured\nKBr,\nKBr, DFT\nKBr,dtf\n"
    *rows, misspelt = read_csv(screen(content, "--target", "dft"))
    for row, target in zip(rows, ("measured", "dft", "dft"), strict=True):
        assert row["predicted_target"] == target
        assert float(row["a"]) == predictor.predict("KBr", target=target)["a"]
    assert "'measured' or 'dft'" in misspelt["error"]
    assert "target from 'Target'" in screen.summary


@pytest.mark.parametrize(
    "content",
    [
        "formula,target\nKBr,7.4\nLiF,\n",
        "formula,target\nKBr,insulator\nLiF,dft\nCu,metal\n",
        "formula,Target (eV),Target (K)\nKBr,7.4,1007\n",
    ],
)
def test_a_target_column_of_other_values_is_the_users_own(screen, content):
    rows = read_csv(screen(content))
    assert {(row["predicted_target"], row["error"]) for row in rows} == {("measured", "")}
    assert "Columns used: formula." in screen.summary


def test_the_column_option_names_a_target_column_or_none(screen):
    content = "formula,target,kind\nKBr,dft,PBE\n"
    assert read_csv(screen(content, "--column", "target="))[0]["predicted_target"] == "measured"
    assert "target:" in read_csv(screen(content, "--column", "target=kind"))[0]["error"]


def test_rows_above_a_wider_header_are_kept_and_those_below_refused(screen):
    rows = read_csv(screen("formula\nKBr\nBaO\nformula,z\nLiF,4\n"))
    assert [row["cell_formula"] for row in rows] == ["K4Br4", "Ba4O4", "", ""]
    assert "more cells than the header" in rows[3]["error"]


def test_excel_output_keeps_ids_and_has_no_error_values(screen, tmp_path):
    table = pa.table({"formula": ["KBr"], "id": [12345678901234567], "gap": [float("nan")]})
    pq.write_table(table.append_column("note", [["<r>x</r>"]]), tmp_path / "in.parquet")
    screen(None, "-o", tmp_path / "out.xlsx", name="in.parquet")
    _, row = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert row[:4] == ("KBr", "12345678901234567", None, "<r>x</r>")


def test_only_a_workbook_that_screen_wrote_is_replaced(screen, tmp_path):
    path = tmp_path / "out.xlsx"
    assert screen("KBr", "-o", path) == screen("LiF", "-o", path) == ""
    book = openpyxl.load_workbook(path)
    assert book.active["A2"].value == "LiF"
    book.create_sheet("Notes")
    book.save(path)
    before = path.read_bytes()
    assert "would be lost: 'Notes'" in screen("KBr", "-o", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("name", "n_rows"), [("a.xlsx", 1), ("a.xlsx", 900), ("a.parquet", 900)])
@pytest.mark.usefixtures("predictor")  # compiles, which the limit would stop
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, name, n_rows):
    result = command(
        *("mlattice", "screen", "-o", tmp_path / name),
        input="KBr\n" * n_rows,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert result.returncode == 1
    assert result.stderr == f"mlattice: Cannot write {tmp_path / name}: File too large.\n"
    assert not list(tmp_path.iterdir())


def test_standard_output_says_when_a_table_is_unfinished(tmp_path):
    (tmp_path / "in.csv").write_bytes("KBr·H2O\n".encode() * 3500 + b"\xff\n")
    result = command("mlattice", "screen", tmp_path / "in.csv", "--workers", 1)
    *_, last_row, last = result.stdout.splitlines()
    assert (result.returncode, last_row[:7], last[:10]) == (1, "KBr·H2O", "INCOMPLETE")
    assert "line 3501" in result.stderr


def numbered(path, n):
    return write_csv(path, enumerate(islice(formulas.formulas(), n)), ["n", "formula"])


def test_several_workers_give_what_one_gives(screen, tmp_path):
    path = numbered(tmp_path / "in.csv", 950)
    with started(path, "--workers", 2, stdout=subprocess.PIPE) as process:
        two = process.stdout.read().decode()
    assert screen(None, "--workers", 1) == two
    assert len(read_csv(two)) == 950


IN_SMALL_CHUNKS = """
import signal, sys
from mlattice.cli.main import main
from mlattice.screen import run
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
run._LOCAL_CHUNK = run._CLUSTER_CHUNK = 100
sys.exit(main())
"""


def started(*arguments, **options):
    line = [sys.executable, "-c", IN_SMALL_CHUNKS, "screen", *map(str, arguments)]
    return subprocess.Popen(line, cwd=ROOT, **options)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_no_output(tmp_path, stop):
    with started("-", "-o", tmp_path / "out.csv", "--workers", 1, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"MgO\n" * 10_000)
        process.stdin.flush()
        until(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        process.send_signal(stop)
        assert process.wait() == 130
    assert not list(tmp_path.iterdir())


def test_an_interrupt_inside_a_kernel_is_no_crash(screen, monkeypatch):
    """Numba calls Python to hand back an array, and wraps what that raises."""
    error = SystemError("returned a result with an exception set")
    monkeypatch.setattr("mlattice.screen.workers.screen_chunk", Mock(side_effect=error))
    with pytest.raises(SystemError):
        screen("KBr")
    error.__cause__ = SystemError()
    error.__cause__.__cause__ = KeyboardInterrupt()
    assert screen("KBr") == "mlattice: interrupted.\n"


def test_a_cluster_loses_no_row_when_a_worker_is_killed(tmp_path):
    from distributed import Client, LocalCluster

    path, rows = numbered(tmp_path / "in.csv", 4000), 4000
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        with started(path, "--scheduler", address, "-o", tmp_path / "out") as process:
            until(lambda: list(tmp_path.glob(".out*/part-00000001.parquet")))
            busy = next(worker for worker, tasks in client.processing().items() if tasks)
            victim = next(n for n in cluster.workers.values() if n.worker_address == busy)
            os.kill(victim.pid, signal.SIGKILL)
            assert process.wait() == 0
    result = pd.read_parquet(tmp_path / "out")
    assert result["n"].tolist() == list(map(str, range(rows)))
    assert result["a"].notna().all()
