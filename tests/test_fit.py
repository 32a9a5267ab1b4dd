import shutil

import httpx
import lightgbm
import numpy as np
import pytest

from mlattice import Predictor
from mlattice.errors import ModelError, RefusalError
from mlattice.model import store
from mlattice.model.features import N_FEATURES
from mlattice.model.trees import BoostedTrees
from mlattice_train.fitting import pipeline, trees
from mlattice_train.table import read_tables
from tests.conftest import KEY
from tests.support import HEADER, ROOT, bond, check_reply, command, made_up_cells, write_csv


def fitted(tmp_path, rows):
    messages = []
    table = read_tables([str(write_csv(tmp_path / "t.csv", rows))], messages.append)
    return Predictor(pipeline.fit(table, 0, messages.append)), messages


def test_a_fitted_model_is_served_over_http(locked_server):
    with httpx.Client(base_url=locked_server.url, headers={"X-API-Key": KEY}) as client:
        cell = client.post("/predict", json={"formula": "CaS", "top_k": 3}).json()
        missing = client.post("/predict", json={"formula": "CaS", "crystal_system": "trigonal"})
        card = client.get("/models").json()
    check_reply(cell)
    assert (cell["model_version"], cell["cell_formula"]) == ("lab-1", "Ca4S4")
    assert cell["a"] == pytest.approx(2 * bond("Ca", "S"), rel=0.01)
    assert "no trigonal cells" in missing.json()["detail"][0]["msg"]
    assert "train split alone" in card["scores"]["note"]
    assert card["scores"]["system_given"]["hits_percent"] > 80


def test_the_same_seed_gives_the_same_files(small_table, small_model, tmp_path):
    assert command("mlattice_train", "fit", small_table, "-o", tmp_path / "again").returncode == 0
    first, second = (store.read_manifest(path) for path in (small_model, tmp_path / "again"))
    assert first["files"] == second["files"]


def test_a_version_is_never_overwritten(small_table, small_model):
    before = (small_model / "manifest.json").read_bytes()
    result = command("mlattice_train", "fit", small_table, "-o", small_model)
    assert result.returncode == 1
    assert "never overwritten" in result.stderr
    assert (small_model / "manifest.json").read_bytes() == before


def test_a_failed_save_leaves_nothing(small_model, tmp_path):
    model = store.load(small_model)
    model.manifest["unwritable"] = object()
    with pytest.raises(TypeError):
        store.save(model, tmp_path / "2.0.0")
    assert not list(tmp_path.iterdir())


def test_bad_rows_are_reported_by_line_and_the_rest_fitted(tmp_path):
    bad = [
        ["Qq4", 225, 4, 4, 4, 90, 90, 90, 0],
        ["K4F4", 225, 4, 5, 4, 90, 90, 90, 0],
        ["K4F4", 225, "four", 4, 4, 90, 90, 90, 0],
        ["KF", 1, 4, 4, 4, 170, 170, 170, 0],
        ["K4F4", 225, 20, 20, 20, 90, 90, 90, 0],
    ]
    predictor, messages = fitted(tmp_path, [*bad, *list(made_up_cells())[:30]])
    for line, cause in enumerate(["Qq", "cubic", "not a number", "angles", "vacuum"], 2):
        assert any(f"line {line}:" in message and cause in message for message in messages)
    assert predictor.predict("KF")["a"] == pytest.approx(2 * bond("K", "F"), rel=0.01)


def test_the_stable_polymorph_leads_and_the_other_stays_a_candidate(tmp_path):
    stable = ["Zn4Te4", 216, 6.1, 6.1, 6.1, 90, 90, 90, 0]
    others = [["Zn4Te4", 225, a, a, a, 90, 90, 90, 0.02] for a in (5.60, 5.61, 5.62)]
    predictor, _ = fitted(tmp_path, [*others, stable, *list(made_up_cells())[:30]])
    cell = predictor.predict("ZnTe", top_k=2)
    assert cell["a"] == pytest.approx(6.1, rel=0.01)
    assert [found["space_group"] for found in cell["candidates"]] == [216, 225]


def test_one_cell_makes_a_model_that_refuses_all_else(tmp_path):
    predictor, _ = fitted(tmp_path, [["Cu2Au2", 123, 3.96, 3.96, 3.67, 90, 90, 90, ""]])
    predictor.warm_up()
    assert predictor.predict("CuAu")["c"] == pytest.approx(3.67, rel=0.005)
    with pytest.raises(RefusalError, match="no training data for Ag"):
        predictor.predict("AgAu")


def test_train_only_leaves_the_test_rows_out(tmp_path):
    train = [[*row, "train"] for row in list(made_up_cells())[:60]]

    def fit_with(edge, **options):
        test = [["Ca8Se32", 205, edge + 2, edge + 2, edge + 2, 90, 90, 90, 0, "test"]]
        test += [["Cd2Te2", 186, 4.6, 4.6, edge, 90, 90, 120, 0, "test"]]
        path = write_csv(tmp_path / "t.csv", train + test, [*HEADER, "split"])
        return pipeline.fit(read_tables([str(path)], pytest.fail), 0, print, **options)

    for name, edge in (("one", 7.0), ("other", 7.4)):
        store.save(fit_with(edge, train_only=True), tmp_path / name)
    one, other = (store.read_manifest(tmp_path / name) for name in ("one", "other"))
    assert one["files"] == other["files"]
    assert (one["training"]["cells"], one["training"]["splits"]) == (60, ["train"])
    assert "Te" not in Predictor.load(tmp_path / "one").elements
    assert Predictor(fit_with(7.4)).predict("CdTe")["c"] == pytest.approx(7.4, rel=0.01)


def test_tables_join_and_a_compound_keeps_to_one_split(tmp_path):
    rows = list(made_up_cells())
    public = write_csv(
        tmp_path / "a.csv", [[*rows[0], "test"], [*rows[1], "train"]], [*HEADER, "split"]
    )
    own = write_csv(tmp_path / "b.csv", [*rows, ["K8O8", *rows[0][1:]]])
    table = read_tables([str(public), str(own)], pytest.fail)
    assert (table.groupby("compound")["split"].nunique() == 1).all()
    assert table["split"].iloc[-1] == "test"
    assert 0.15 < (table["split"] == "test").mean() < 0.25


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("cubic.npz", lambda path: path.unlink(), "Cannot read"),
        ("volume.npz", lambda path: path.write_bytes(path.read_bytes()[:-9]), "checksum"),
        ("manifest.json", lambda path: path.write_text("{"), "damaged"),
        ("manifest.json", lambda path: path.write_text('{"format_version": 99}'), "newer format"),
        ("manifest.json", lambda path: path.unlink(), "missing"),
    ],
)
def test_a_broken_model_stops_the_start_and_is_named(small_model, tmp_path, name, damage, cause):
    folder = shutil.copytree(small_model, tmp_path / "1.0.0")
    damage(folder / name)
    result = command("mlattice", "serve", "--models", folder, "--port", 0)
    assert result.returncode == 1
    assert name in result.stderr
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_folder_of_versions_gives_the_newest_and_never_a_silent_older_one(small_model, tmp_path):
    for name in ("1.9.0", "1.10.0"):
        shutil.copytree(small_model, tmp_path / name)
    assert store.find_version(tmp_path).name == "1.10.0"
    (tmp_path / "1.10.0" / "manifest.json").unlink()
    with pytest.raises(ModelError, match=r"1\.10\.0"):
        store.load(tmp_path)


def test_one_model_of_at_most_60_mb_is_shipped():
    [folder] = (ROOT / "models").iterdir()
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 60e6


def test_boosted_trees_predict_what_lightgbm_does():
    x = np.random.default_rng(0).random((600, N_FEATURES)).astype(np.float32)
    coded = trees.Binned(x)
    data = lightgbm.Dataset(coded.bins[:500].astype(float), x[:500, 3] * x[:500, 7])
    booster = lightgbm.train({"verbosity": -1, "min_data_in_leaf": 2, "num_leaves": 99}, data, 20)
    model = BoostedTrees(*trees.pack_boosted(booster.dump_model()["tree_info"]))
    expected = booster.predict(coded.bins.astype(float))
    assert [model.predict(bins) for bins in coded.bins] == pytest.approx(expected, abs=1e-6)
