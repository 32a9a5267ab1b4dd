"""Keys, other sites' pages, and path prefixes."""

import pytest

from mlattice.errors import MlatticeError
from mlattice.settings import read_settings
from tests.serving import in_process

KF = {"formula": "KF"}
PREFLIGHT = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}


def test_every_post_needs_the_key_before_its_body_is_read(predictor):
    own = in_process(predictor, api_key="right")
    for path, operations in own.app.openapi()["paths"].items():
        if "post" in operations:
            tries = [{}, {"X-API-Key": "wrong"}, {"Authorization": "Bearer wrong"}]
            none, wrong, token = (own.post(path, content=b"{", headers=h) for h in tries)
            assert {none.status_code, wrong.status_code, token.status_code} == {401}
            assert "needs its API key" in none.text
            assert "is not this service's key" in wrong.text == token.text
        else:
            assert own.get(path).status_code == 200


@pytest.mark.parametrize(
    ("configured", "sent"),
    [
        ("plain", b"plain"),
        ("from-a-secret\n", b"from-a-secret"),
        (" from-windows\r\n", b"from-windows"),
        ("nyckel-å", "nyckel-å".encode()),
        ("nyckel-å", "nyckel-å".encode("latin-1")),
        ("voilà", "voilà".encode()),
        ("ключ–1", "ключ–1".encode()),
    ],
)
def test_a_key_works_as_people_store_and_send_it(predictor, configured, sent):
    own = in_process(predictor, api_key=configured)
    for path in ("/predict", "/export/uspex"):
        for name, start in (("X-API-Key", b""), ("Authorization", b"Bearer ")):
            assert own.post(path, json=KF, headers={name: start + sent}).status_code == 200
            assert own.post(path, json=KF, headers={name: start + sent[1:]}).status_code == 401


@pytest.mark.parametrize("key", ["\n", "two\nsecret lines"])
def test_a_key_that_nobody_could_send_stops_the_start_unprinted(monkeypatch, key):
    monkeypatch.setenv("MLATTICE_API_KEY", key)
    with pytest.raises(MlatticeError, match=r"MLATTICE_API_KEY.*blank") as raised:
        read_settings()
    assert "secret" not in str(raised.value)


def test_other_sites_get_no_access_by_default(client):
    origin = {"Origin": "https://example.org"}
    for response in (
        client.options("/predict", headers=origin | PREFLIGHT),
        client.post("/predict", json=KF, headers=origin),
    ):
        assert "access-control-allow-origin" not in response.headers


def test_only_listed_sites_may_read_replies_and_errors(predictor):
    own = in_process(predictor, api_key="k", cors_origins="https://a.example, https://b.example")
    for site, allowed in (("https://b.example", "https://b.example"), ("https://c.example", None)):
        origin, key = {"Origin": site}, {"X-API-Key": "k"}
        responses = [
            own.options("/predict", headers=origin | PREFLIGHT),
            own.post("/predict", json=KF, headers=origin | key),
            own.post("/predict", json={}, headers=origin | key),
            own.post("/predict", json=KF, headers=origin),
        ]
        assert [r.status_code for r in responses] == [200 if allowed else 400, 200, 422, 401]
        assert {r.headers.get("access-control-allow-origin") for r in responses} == {allowed}


@pytest.mark.parametrize("written", ["/lab/cells", "lab/cells/"])
def test_a_prefix_may_be_passed_on_or_taken_off(predictor, written):
    own = in_process(predictor, root_path=written)
    for start in ("", "/lab/cells"):
        assert own.post(f"{start}/predict", json=KF).status_code == 200
        for path in ("/", "/health", "/docs", "/static/page.js", "/static/swagger/swagger-ui.css"):
            assert own.get(start + path).status_code == 200
        assert own.get(f"{start}/openapi.json").json()["servers"] == [{"url": "/lab/cells"}]


@pytest.mark.parametrize("prefix", ["https://example.org/cells", "/predict"])
def test_a_prefix_that_cannot_work_stops_the_start(predictor, prefix):
    with pytest.raises(MlatticeError, match="MLATTICE_ROOT_PATH"):
        in_process(predictor, **dict(read_settings(root_path=prefix)))
