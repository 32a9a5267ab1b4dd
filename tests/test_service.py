import asyncio
import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import psutil
import pytest

from benchmarks import formulas, harness
from mlattice.schemas import StructuresRequest
from mlattice.settings import Settings
from mlattice.web.application import create_api, create_app
from tests.serving import in_process
from tests.support import check_reply, until


def test_rock_salt_from_the_bare_formula(client):
    reply = client.post("/predict", json={"formula": "NaCl"}).json()
    check_reply(reply)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert set(reply) == set(schemas["Prediction"]["properties"])
    assert (reply["cell_formula"], reply["crystal_system"]) == ("Na4Cl4", "cubic")
    assert reply["a"] == pytest.approx(5.64, rel=0.02)


def test_structures_are_those_of_the_predictor(client, predictor):
    request = {"formula": "TiO2", "count": 2, "target": "dft"}
    served = client.post("/structures", json=request).json()
    assert served == predictor.answer_structures(StructuresRequest(**request))
    assert len(served["structures"]) == 2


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
        ("/predict", b"null", ["body"]),
        ("/predict", b'"KF"', ["body"]),
        ("/export/uspex", b'{"formula": "KF", "z": NaN}', ["body"]),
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


@pytest.mark.parametrize("kind", [None, "application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize("path", ["/predict", "/export/uspex"])
def test_a_body_is_json_whatever_its_content_type(client, path, kind):
    headers = {"Content-Type": kind} if kind else {}
    response = client.post(path, content=b'\xef\xbb\xbf{"formula": "KF"}', headers=headers)
    assert response.text == client.post(path, json={"formula": "KF"}).text
    assert response.status_code == 200


def test_each_candidate_can_be_exported_and_no_other(client):
    request = {"formula": "SiO2", "top_k": 8}
    for rank, cell in enumerate(client.post("/predict", json=request).json()["candidates"], 1):
        text = client.post(f"/export/calypso?candidate={rank}", json=request).text
        assert f"NumberOfAtoms = {cell['z']} {2 * cell['z']}\n" in text
        assert f"Volume = {cell['volume']:.3f}\nSpeSpaceGroup = {cell['space_group']} " in text
    narrow = {"formula": "Cu", "space_group": 225, "z": 4}
    assert "no candidate 20" in client.post("/export/calypso?candidate=20", json=narrow).text


def test_a_flood_of_unknown_fields_gets_a_short_refusal(client):
    response = client.post("/predict", json={f"field{n}": 0 for n in range(100_000)})
    assert (response.status_code, len(response.json()["detail"])) == (422, 5)


def _together(application, bodies, path="/predict"):
    async def ask():
        transport = httpx.ASGITransport(application)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as own:
            return await asyncio.gather(*(own.post(path, json=body) for body in bodies))

    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop on this thread
        replies = pool.submit(asyncio.run, ask()).result()
    return [(reply.status_code, reply.headers["content-type"], reply.content) for reply in replies]


def test_requests_that_arrive_together_get_the_plain_routes_replies(predictor):
    bodies = [*islice(formulas.requests("top5"), 150)]
    bodies[3:3] = [{"formula": "Zz"}, {"formula": "KF", "z": True}, "KF", {}, {"error": 1}]
    plain = _together(create_api(Settings(), predictor), bodies)
    assert _together(create_app(Settings(), predictor), bodies) == plain


def test_structures_asked_for_together_are_the_plain_routes(predictor):
    bodies = [
        {"formula": "SrTiO3", "space_group": 221, "z": 1},
        {"formula": "TiO2", "target": "dft", "count": 12},
        {"formula": "TiO2", "count": 1},
        {"formula": "Zz"},
        {"formula": "Rb13Hf7As5Te31"},
        {"formula": "La0.7Sr0.3MnO3"},
        {"formula": "KF", "top_k": 2},
        *islice(formulas.requests("formula"), 12),
        *islice(formulas.requests("group"), 6),
        *islice(formulas.requests("given"), 6),
    ]
    plain = _together(create_api(Settings(), predictor), bodies, "/structures")
    assert _together(create_app(Settings(), predictor), bodies, "/structures") == plain
    together = predictor.answer_structures_together(bodies)
    assert [one for one in together if "error" not in one] == [
        json.loads(content) for status, _, content in plain if status == 200
    ]


def test_an_internal_error_fails_one_request_and_shows_no_traceback(predictor):
    class Faulty:
        def __getattr__(self, name):
            def call(*arguments, **options):
                if "RbI" in repr((arguments, options)):
                    raise ZeroDivisionError
                return getattr(predictor, name)(*arguments, **options)

            return call

    bodies = [{"formula": formula} for formula in ("KF", "RbI", "KCl")]
    replies = _together(create_app(Settings(), Faulty()), bodies)
    assert [status for status, *_ in replies] == [200, 500, 200]
    response = in_process(Faulty()).post("/predict", json=bodies[1], headers={"X-Request-ID": "j7"})
    assert response.json() == {"detail": "Internal error. The log has it under request j7."}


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
        httpx.get(f"{own.url}/openapi.json")  # whose examples are not counted
        httpx.post(f"{own.url}/predict/batch", json={"items": [{"formula": "KF"}, 0, 0]})
        until(lambda: "/predict/batch" in path.read_text())
        metrics = httpx.get(f"{own.url}/metrics").text
    assert re.search(r'mlattice_requests_total\{route="/predict",status="200"\} 40', metrics)
    assert 'mlattice_batch_items_total{outcome="refused"} 2.0' in metrics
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
