import json

import pytest

from mlattice.model import archives, store
from mlattice_train.cli import main
from tests.support import HEADER, ROOT, made_up_cells, write_csv

COLUMNS = [*HEADER, "target", "split", "material_id"]
SALTS = [row for row in made_up_cells() if row[1] == 225][:105]


def scaled(row, factor):
    return [*row[:2], *(factor * edge for edge in row[2:5]), *row[5:]]


def both_kinds():
    """Every third compound is for testing, and every second has a smaller measured cell too."""
    for index, row in enumerate(SALTS):
        split = "train" if index % 3 else "test"
        yield [*row, "dft", split, f"mp-{index}"]
        if index % 2:
            yield [*scaled(row, 0.99)[:8], "", "measured", split, f"cod-{index}"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("both") / "cells.csv", both_kinds(), COLUMNS)


@pytest.fixture(scope="module")
def trial(table):
    folder = table.with_name("trial")
    assert main(["fit", str(table), "--train-only", "--credit", "Our lab.", "-o", str(folder)]) == 0
    return folder


@pytest.fixture
def evaluate(capsys):
    def run(table, model, *options):
        assert main(["evaluate", str(table), "--models", str(model), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_train_only_model_gets_the_scores_of_its_own_fit(table, trial, evaluate):
    scores, own = evaluate(table, trial), archives.read_manifest(trial)["scores"]
    assert "35 computed test cells added" in scores.pop("note")
    assert scores == {task: figures for task, figures in own.items() if task != "note"}
    assert scores["measured_system_given"]["by_kind"]["known"]["cells"] == 17


def test_fitted_rows_are_no_test_score_whatever_the_file(trial, evaluate, tmp_path):
    relabelled = [[*row[:10], "test", "mine"] for row in both_kinds()]
    scores = evaluate(write_csv(tmp_path / "other.csv", relabelled, COLUMNS), trial)
    assert (scores["system_given"]["cells"], scores["measured_system_given"]["cells"]) == (35, 17)
    assert scores["recalled"]["rows"] == 70 + 35
    assert scores["recalled"]["median_edge_error_percent"] < 0.05


def test_a_table_that_was_all_fitted_on_gets_no_test_score(table, trial, evaluate, capsys):
    scores = evaluate(table, trial, "--split", "train")
    assert list(scores) == ["note", "recalled"]
    assert main(["evaluate", str(table), "--models", str(trial), "--split", "train"]) == 0
    assert capsys.readouterr().out.startswith("No test score.")


def test_a_measured_cell_is_unseen_where_only_its_computed_twin_was_fitted(
    trial, evaluate, tmp_path
):
    rows = [SALTS[1][:8], SALTS[2][:8]]  # the model has a measured cell of the first alone
    scores = evaluate(write_csv(tmp_path / "lab.csv", rows, HEADER[:8]), trial)
    assert (scores["recalled"]["rows"], scores["measured_system_given"]["cells"]) == (1, 1)


def test_a_kind_that_the_model_lacks_is_named(table, evaluate, tmp_path, capsys):
    computed_only = ROOT / "tests" / "release_1" / "lab-1"
    assert "17 measured rows: they are left out" in evaluate(table, computed_only)["note"]
    measured = write_csv(tmp_path / "lab.csv", [SALTS[0][:8]], HEADER[:8])
    assert main(["evaluate", str(measured), "--models", str(computed_only)]) == 1
    assert "fitted on dft cells alone" in capsys.readouterr().err


def test_a_table_in_bohr_is_refused(trial, tmp_path, capsys):
    table = write_csv(tmp_path / "bohr.csv", [scaled(row, 1.8897) for row in SALTS])
    assert main(["evaluate", str(table), "--models", str(trial)]) == 1
    assert "seem to be in bohr" in capsys.readouterr().err


def test_the_table_options_reach_fit_and_evaluate(evaluate, tmp_path):
    table = tmp_path / "lab.csv"
    table.write_text("Состав,z,space_group,a\nKI,4,Fm-3m,7.066\n", encoding="cp1251")
    options = ["--encoding", "cp1251", "--column", "formula=Состав"]
    assert main(["fit", str(table), "-o", str(tmp_path / "one"), *options]) == 0
    assert evaluate(table, tmp_path / "one", *options)["recalled"]["hits_percent"] == 100


def test_rare_types_are_kept_only_on_request(tmp_path):
    row = ["K4I4", 225, 7.066, "K 4 0 0 0; I 4 0.5 0.5 0.5"]
    table = write_csv(tmp_path / "lab.csv", [row], ["cell_formula", "space_group", "a", "sites"])
    for name, options, n_types in [("shared", [], 0), ("rare", ["--rare-types"], 1)]:
        assert main(["fit", str(table), "-o", str(tmp_path / name), *options]) == 0
        assert len(store.load(tmp_path / name).types) == n_types


def test_the_manifest_credits_the_databases_whose_ids_it_saw(trial):
    credit = archives.read_manifest(trial)["training"]["credit"]
    assert credit.startswith("Our lab. Materials Project, CC BY 4.0")
    assert "Crystallography Open Database, CC0" in credit
    assert "Mineralogist" not in credit
