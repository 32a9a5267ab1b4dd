"""Against a local server that behaves as the Materials Project's API is documented to."""

import json
import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest
from pymatgen.core import Lattice, Structure

from mlattice.errors import MlatticeError
from mlattice_train import materials_project
from mlattice_train.download import download
from mlattice_train.table import read_tables
from tests.support import METALS, command

KEY = "secret-key-0123456789"


def entry(index, metal):
    cell = Structure.from_spacegroup(225, Lattice.cubic(4 + index / 10), [metal], [[0, 0, 0]])
    return {
        "material_id": f"mp-{'abcdefgh'[index]}",
        "structure": None if index == 5 else cell.get_primitive_structure().as_dict(),
        "energy_above_hull": None if index == 1 else 0.01,
        "theoretical": index > 0,
        "builder_meta": {"batch_id": "gnome_r2scan_statics" if index == 2 else f"batch{index}"},
    }


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url, state = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        if url.path == "/heartbeat":
            beat = {"db_version": state.version, "access_controlled_batch_ids": state.controlled}
            return self.reply(200, beat) if state.version else self.reply(403, "<html>no</html>")
        if self.headers["x-api-key"] != KEY:
            return self.reply(403, f"<html>bad key {self.headers['x-api-key']}</html>")
        if url.path != "/materials/summary/" or int(query["_limit"]) > 1000:
            return self.reply(400, {"detail": "bad parameter"})
        skip = int(query["_skip"])
        state.skips.append(skip)
        if state.failures.get(skip):
            status = state.failures[skip].pop(0)
            return self.reply(status, f"<html>failed for {KEY}</html>") if status else None
        without = [query.get("batch_id_not_eq"), *query.get("batch_id_neq_any", "").split(",")]
        found = [e for e in state.entries if e["builder_meta"]["batch_id"] not in without]
        found.sort(key=lambda e: e[query["_sort_fields"]])
        fields = query.get("_fields", "material_id").split(",")
        data = [{name: e[name] for name in fields} for e in found[skip:][: int(query["_limit"])]]
        return self.reply(200, {"data": data, "meta": {"total_doc": len(found)}})

    def reply(self, status, body):
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(materials_project, "PAGE_SIZE", 3)
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.entries = [entry(index, METALS[index]) for index in reversed(range(8))]
        server.version, server.failures, server.skips = "2026.1", {}, []
        server.controlled = ["gnome_r2scan_statics"]
        server.url, server.messages = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def fetch(api, path):
    client = materials_project.MaterialsProject(KEY, api.url, api.messages.append, first_wait=0)
    with closing(client):
        download(client, path, api.messages.append)
    return pd.read_csv(path)


def test_pages_are_joined_through_failures_without_gnome(api, tmp_path):
    api.failures = {0: [429, 502], 3: [None, 200, 504]}  # None hangs up; 200 is not JSON
    table = fetch(api, tmp_path / "t.csv")
    assert table["material_id"].tolist() == [f"mp-{letter}" for letter in "abdegh"]
    assert table.loc[0, ["cell_formula", "space_group", "a"]].tolist() == ["K4", 225, 4]
    assert any("429); retrying in 1 s" in message for message in api.messages)
    assert any(message.startswith("mp-f: no usable structure") for message in api.messages)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_the_table_gives_computed_cells_with_their_sites_and_observations(api, tmp_path):
    fetch(api, tmp_path / "t.csv")
    table = read_tables([str(tmp_path / "t.csv")], pytest.fail)
    assert set(table["target"]) == {"dft"}
    assert table["observed"].tolist() == [1, 0, 0, 0, 0, 0]
    assert table["sites"][0].tolist() == [[19, 4, 0, 0, 0]]


def test_entries_under_other_terms_are_left_out(api, tmp_path):
    api.controlled.append("batch3")
    api.entries[0]["builder_meta"]["license"] = "BY-NC"
    assert fetch(api, tmp_path / "t.csv")["material_id"].tolist() == [f"mp-{x}" for x in "abeg"]
    assert "Left out 1 entries that are not under CC BY" in api.messages


def test_a_refused_heartbeat_only_warns(api, tmp_path):
    api.version = None
    assert "mp-c" not in fetch(api, tmp_path / "t.csv")["material_id"].tolist()
    assert "did not tell its release" in api.messages[0]


@pytest.mark.parametrize(("version", "skips"), [("2026.1", [3, 6]), ("2026.2", [0, 3, 6])])
def test_a_second_run_resumes_unless_the_database_changed(api, tmp_path, version, skips):
    api.failures = {3: [502] * 8}
    with pytest.raises(MlatticeError, match="again to resume"):
        fetch(api, tmp_path / "t.csv")
    assert not (tmp_path / "t.csv").exists()
    api.version, api.skips = version, []
    assert len(fetch(api, tmp_path / "t.csv")) == 6
    assert api.skips == skips


@pytest.mark.parametrize(
    ("key", "cause"), [("wrong-key", "refused the key"), (KEY, "400"), ("", "Set")]
)
def test_final_errors_are_plain_and_never_show_the_key(api, tmp_path, key, cause):
    api.failures = {0: [400]}
    arguments = ("download", "-o", tmp_path / "t.csv", "--url", api.url)
    result = command("mlattice_train", *arguments, env=os.environ | {"MP_API_KEY": key})
    assert result.returncode == 1
    assert cause in result.stderr
    assert "wrong-key" not in result.stderr
    assert KEY not in result.stderr
