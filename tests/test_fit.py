import shutil
from itertools import cycle

import httpx
import pytest

from mlattice import Predictor
from mlattice.errors import ModelError, RefusalError
from mlattice.model import archives, store
from mlattice.model.versions import find_version
from mlattice_train.fitting import pipeline
from mlattice_train.table import read_tables
from tests.conftest import KEY
from tests.support import HEADER, ROOT, bond, check_reply, command, made_up_cells, write_csv


@pytest.fixture(autouse=True)
def shipped_model_loaded_once(predictor, monkeypatch):
    """Each fit loads it, for the usual volumes of atoms."""
    load = store.load
    monkeypatch.setattr(store, "load", lambda path=None: load(path) if path else predictor.model)


def fitted(tmp_path, rows, header=HEADER):
    messages = []
    table = read_tables([str(write_csv(tmp_path / "t.csv", rows, header))], messages.append)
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
    first, second = (archives.read_manifest(path) for path in (small_model, tmp_path / "again"))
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


@pytest.mark.parametrize(
    ("header", "kind", "other"), [(9, "dft", "measured"), (8, "measured", "dft")]
)
def test_a_model_of_one_kind_of_cell_gives_it_and_refuses_the_other(tmp_path, header, kind, other):
    rows = [row[:header] for row in list(made_up_cells())[:30]]
    predictor, _ = fitted(tmp_path, rows, HEADER[:header])
    assert predictor.predict("KF")["target"] == kind
    assert predictor.predict("KF")["a"] == pytest.approx(2 * bond("K", "F"), rel=0.005)
    with pytest.raises(RefusalError, match=f"fitted on {kind} cells alone") as refusal:
        predictor.predict("KF", target=other)
    assert refusal.value.field == "target"


def test_each_target_gets_its_own_phase_and_size(tmp_path):
    rows = [[*row, "dft"] for row in list(made_up_cells())[:30]] + [
        ["Zn2Te2", 186, 4.4, 4.4, 7.2, 90, 90, 120, 0, "dft"],
        ["Zn4Te4", 216, 6.2, 6.2, 6.2, 90, 90, 90, 0.01, "dft"],
        ["Zn4Te4", 216, 6.1, 6.1, 6.1, 90, 90, 90, "", "measured"],
    ]
    predictor, _ = fitted(tmp_path, rows, [*HEADER, "target"])
    for fields, group, edge in [
        ({}, 216, 6.1),
        ({"target": "dft"}, 186, 4.4),
        ({"target": "dft", "space_group": 216}, 216, 6.2),
    ]:
        cell = predictor.predict("ZnTe", **fields)
        assert (cell["predicted_space_group"], cell["known"]) == (group, True)
        assert cell["a"] == pytest.approx(edge, rel=0.002)
    assert not predictor.predict("CaTe")["known"]


def test_a_small_table_without_sites_has_no_networks_and_says_it_has_no_structures(small_model):
    predictor = Predictor.load(small_model)
    assert predictor.model.cell_network is predictor.model.symmetry_network is None
    assert predictor.structures("KF") == []
    assert "tables without sites" in predictor.answer_structures("KF")["warnings"][-1]


def test_a_table_with_sites_lends_them_to_a_new_compound(tmp_path):
    rows = [
        [*row, "{} 4 0 0 0; {} 4 0.5 0.5 0.5".format(*row[0].split("4"))]
        for row in list(made_up_cells())[:84:3]
        if row[0] != "Ca4Se4"
    ]
    predictor, _ = fitted(tmp_path, rows, [*HEADER, "sites"])
    [structure] = predictor.structures("CaSe")
    assert (structure.formula, structure.get_space_group_info()[1]) == ("Ca4 Se4", 225)
    assert structure.lattice.a == pytest.approx(2 * bond("Ca", "Se"), rel=0.05)


@pytest.fixture
def quick_jax(tmp_path):
    """Compiling is most of a small fit's time: do it roughly, and only once."""
    import jax

    quick = {"jax_disable_most_optimizations": True, "jax_compilation_cache_dir": str(tmp_path)}
    before = {name: jax.config.values[name] for name in quick}
    for name, value in quick.items():
        jax.config.update(name, value)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.mark.usefixtures("quick_jax")
def test_a_fit_with_networks_is_seeded_and_is_saved_whole(tmp_path, monkeypatch):
    from mlattice_train.fitting import cell_network, symmetry_network

    monkeypatch.setattr(pipeline, "FEWEST_FOR_NETWORKS", 100)
    for network in (cell_network, symmetry_network):
        monkeypatch.setattr(network, "EPOCHS", 3)
    kinds = cycle(["dft", "dft", "dft", "measured"])
    rows = [[*row, next(kinds), "train"] for row in made_up_cells() if row[0] != "Ca4Se4"][:300]
    for name in ("one", "again"):
        predictor, _ = fitted(tmp_path, rows, [*HEADER, "target", "split"])
        store.save(predictor.model, tmp_path / name)
    loaded = Predictor.load(tmp_path / "one")
    assert loaded.model.manifest["files"] == archives.read_manifest(tmp_path / "again")["files"]
    assert loaded.model.cell_network
    assert loaded.model.symmetry_network
    cell = loaded.predict("CaSe", top_k=3)
    check_reply(cell)
    assert cell == predictor.predict("CaSe", top_k=3)
    assert cell["a"] == pytest.approx(2 * bond("Ca", "Se"), rel=0.03)


def test_train_only_leaves_the_test_rows_out(tmp_path):
    train = [[*row, "train"] for row in list(made_up_cells())[:60]]

    def fit_with(edge, **options):
        test = [["Ca8Se32", 205, edge + 2, edge + 2, edge + 2, 90, 90, 90, 0, "test"]]
        test += [["Cd2Te2", 186, 4.6, 4.6, edge, 90, 90, 120, 0, "test"]]
        path = write_csv(tmp_path / "t.csv", train + test, [*HEADER, "split"])
        return pipeline.fit(read_tables([str(path)], pytest.fail), 0, print, **options)

    for name, edge in (("one", 7.0), ("other", 7.4)):
        store.save(fit_with(edge, train_only=True), tmp_path / name)
    one, other = (archives.read_manifest(tmp_path / name) for name in ("one", "other"))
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
    assert find_version(tmp_path).name == "1.10.0"
    (tmp_path / "1.10.0" / "manifest.json").unlink()
    with pytest.raises(ModelError, match=r"1\.10\.0"):
        store.load(tmp_path)


def test_one_model_of_at_most_70_mb_is_shipped():
    [folder] = (ROOT / "models").iterdir()
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 70e6
