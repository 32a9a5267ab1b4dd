import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import psutil
import pytest
import schemathesis
from hypothesis import settings

from benchmarks import formulas, harness
from tests.conftest import KEY
from tests.support import ROOT, check_reply, until

OPENAPI = json.loads((ROOT / "docs" / "openapi.json").read_text(encoding="utf-8"))
PREDICTING = ["/predict", "/predict/batch", "/export/uspex"]


def test_rock_salt_from_the_bare_formula(client):
    reply = client.post("/predict", json={"formula": "NaCl"}).json()
    check_reply(reply)
    assert set(reply) == set(OPENAPI["components"]["schemas"]["Prediction"]["properties"])
    assert (reply["cell_formula"], reply["crystal_system"]) == ("Na4Cl4", "cubic")
    assert reply["a"] == pytest.approx(5.64, rel=0.02)


def test_a_batch_answers_in_order_around_its_bad_items(client):
    good = list(islice(formulas.requests("top5"), 40))
    bad = [{"formula": "Zz"}, 7, None, {"formula": ["x"]}, {"formula": "KF", "zz": 1}]
    results = client.post("/predict/batch", json={"items": bad + good}).json()["results"]
    assert [set(result) for result in results[:5]] == [{"formula", "error"}] * 5
    assert results[5:] == [client.post("/predict", json=request).json() for request in good]
    assert client.post("/predict/batch", json={"items": []}).json() == {"results": []}


@pytest.mark.parametrize(
    ("path", "body", "place"),
    [
        ("/predict", b'{"formula": "Zz"}', ["body", "formula"]),
        ("/predict", b'{"formula": "KF", "topk": 1}', ["body", "topk"]),
        ("/predict", b'{"formula": "KF", "confidence": 1}', ["body", "confidence"]),
        ("/predict", b'{"formula": "KF", "z": 1e300}', ["body", "z"]),
        ("/predict", b'{"formula": "\\ud800"}', ["body"]),
        ("/predict", b"\xff", ["body"]),
        ("/predict", b"", ["body"]),
        ("/predict", b"[]", ["body"]),
        pytest.param("/predict", b"[" * 100_000 + b"]" * 100_000, ["body"], id="deep"),
        pytest.param(
            "/predict/batch", b'{"items": [%b0]}' % (b"0," * 10_000), ["body", "items"], id="long"
        ),
    ],
)
def test_refusals_have_fastapis_form(client, path, body, place):
    response = client.post(path, content=body)
    assert response.status_code == 422
    [problem] = response.json()["detail"]
    assert set(problem) == {"loc", "msg", "type"}
    assert problem["loc"] == place


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(b"content-length: 5000000\r\n\r\n", id="declared"),
        pytest.param(
            b"transfer-encoding: chunked\r\n\r\n500000\r\n" + b" " * 0x480000, id="chunked"
        ),
    ],
)
def test_a_large_body_is_refused_before_it_ends(server, start):
    with socket.create_connection((harness.HOST, server.port), timeout=60) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nhost: test\r\n" + start)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_the_committed_openapi_file_is_current(client):
    assert client.get("/openapi.json").json() == OPENAPI, "run `make openapi`"


def test_every_field_is_described_and_every_example_runs(client):
    for name, schema in OPENAPI["components"]["schemas"].items():
        assert all("description" in field for field in schema["properties"].values()), name
    for path in PREDICTING:
        body = OPENAPI["paths"][path.replace("uspex", "{code}")]["post"]["requestBody"]
        for example in body["content"]["application/json"]["examples"].values():
            assert client.post(path, json=example["value"]).status_code == 200


@schemathesis.openapi.from_dict(OPENAPI).parametrize()
@settings(max_examples=30)
def test_generated_requests_get_documented_replies(case, server):
    checks = schemathesis.checks
    case.call_and_validate(
        base_url=server.url,
        checks=[checks.not_a_server_error, checks.response_schema_conformance],
    )


def test_the_model_card_gives_credit_and_scores(client):
    card = client.get("/models").json()
    assert "Materials Project" in card["training"]["credit"]
    assert card["scores"]["system_given"]["cells"] > 0
    assert "Fe" in card["elements"]


def test_other_sites_get_no_access(client):
    headers = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in client.options("/predict", headers=headers).headers


@pytest.mark.parametrize("path", PREDICTING)
def test_predicting_needs_the_key_but_health_does_not(locked_server, path):
    body = {"items": []} if "batch" in path else {"formula": "KF"}
    tries = [
        {},
        {"X-API-Key": "é".encode()},
        {"X-API-Key": KEY},
        {"Authorization": f"Bearer {KEY}"},
    ]
    statuses = [
        httpx.post(locked_server.url + path, json=body, headers=h).status_code for h in tries
    ]
    assert statuses == [401, 401, 200, 200]
    assert httpx.get(f"{locked_server.url}/health").status_code == 200


def test_an_internal_error_shows_no_traceback(small_model):
    from fastapi.testclient import TestClient

    from mlattice.settings import Settings
    from mlattice.web.application import create_app

    application = create_app(Settings(models=small_model))
    application.get("/broken")(lambda: 1 / 0)
    response = TestClient(application).get("/broken", headers={"X-Request-ID": "job-7"})
    assert response.status_code == 500
    assert response.json() == {"detail": "Internal error. The log has it under request job-7."}


def test_uvicorn_serves_the_application_directly(small_model):
    with harness.running(["uvicorn", "app.main:app"], {"MLATTICE_MODELS": str(small_model)}) as own:
        assert httpx.post(f"{own.url}/predict", json={"formula": "KF"}).json()["z"] == 4


def test_workers_are_replaced_and_their_metrics_and_logs_add_up(small_model, tmp_path):
    path = tmp_path / "log"
    with path.open("wb") as log, harness.mlattice(small_model, workers=2, log=log) as own:
        workers = psutil.Process(own.process.pid).children

        def ask():
            return httpx.post(f"{own.url}/predict", json={"formula": "KF"}).headers["x-request-id"]

        until(lambda: len(workers()) == 2)
        ids = [ask() for _ in range(20)]
        until(lambda: all(key in path.read_text() for key in ids))
        victim = workers()[0].pid
        os.kill(victim, signal.SIGKILL)
        until(lambda: len({worker.pid for worker in workers()} - {victim}) == 2)
        ids += [ask() for _ in range(20)]
        until(lambda: all(key in path.read_text() for key in ids))
        metrics = httpx.get(f"{own.url}/metrics").text
    assert re.search(r'mlattice_requests_total\{route="/predict",status="200"\} 40', metrics)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert {line["request_id"] for line in lines if line.get("path") == "/predict"} == set(ids)


def test_a_running_batch_blocks_only_other_batches_and_outlives_sigterm():
    items = list(islice(formulas.requests("top5"), 5000))
    with harness.mlattice(env={"MLATTICE_MAX_BATCHES": "1"}) as own, ThreadPoolExecutor() as pool:

        def batch(body):
            return httpx.post(f"{own.url}/predict/batch", json={"items": body}, timeout=300)

        def long_batch():
            while (response := batch(items)).status_code == 503:
                pass
            return response

        running = pool.submit(long_batch)
        until(lambda: batch([]).headers.get("retry-after") == "1")
        assert httpx.post(f"{own.url}/predict", json={"formula": "KF"}).status_code == 200
        assert not running.done()
        own.process.terminate()
        assert len(running.result().json()["results"]) == len(items)
        assert own.process.wait() == 0
