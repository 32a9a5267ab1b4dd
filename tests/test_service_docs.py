import json

import pytest
import schemathesis
from hypothesis import settings

from mlattice.settings import Settings
from mlattice.web.application import create_api
from mlattice.web.scores import DEFINITIONS, score_names
from mlattice_train.scoring import score
from mlattice_train.table import read_tables
from tests.serving import in_process
from tests.support import HEADER, ROOT, write_csv

OPENAPI = json.loads((ROOT / "docs" / "openapi.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def served(client):
    return client.get("/openapi.json").json()


def examples(part):
    [content] = part["content"].values()
    return {name: example["value"] for name, example in content["examples"].items()}


def test_the_committed_openapi_file_is_current(predictor):
    assert create_api(Settings(), predictor).openapi() == OPENAPI, "run `make openapi`"


def test_every_field_is_described():
    for name, schema in OPENAPI["components"]["schemas"].items():
        assert all("description" in field for field in schema["properties"].values()), name


def test_every_reply_of_every_route_has_an_example(served):
    for path, operations in served["paths"].items():
        for operation in operations.values():
            for status, response in operation["responses"].items():
                contents = response["content"].values()
                assert any(content.get("examples") for content in contents), (path, status)
            if "requestBody" in operation:
                refused = {n for n in examples(operation["requestBody"]) if n.startswith("Refused")}
                assert set(examples(operation["responses"]["422"])) == refused, path


@pytest.mark.parametrize("path", ["/predict", "/predict/batch", "/structures"])
def test_example_replies_are_what_the_service_answers(client, served, path):
    operation = served["paths"][path]["post"]
    for name, request in examples(operation["requestBody"]).items():
        response = client.post(path, json=request)
        assert examples(operation["responses"][str(response.status_code)])[name] == response.json()


def test_the_batch_example_has_a_bad_item_among_good_ones(served):
    [reply] = examples(served["paths"]["/predict/batch"]["post"]["responses"]["200"]).values()
    assert ["error" in result for result in reply["results"]] == [False, True, False]


def test_a_locked_service_has_examples_and_asks_for_its_key_only_to_predict(predictor):
    paths = in_process(predictor, api_key="k").get("/openapi.json").json()["paths"]
    assert examples(paths["/predict"]["post"]["responses"]["200"])
    for operations in paths.values():
        for method, operation in operations.items():
            assert ("security" in operation) == (method == "post")


@schemathesis.openapi.from_dict(OPENAPI).parametrize()
@settings(max_examples=30)
def test_generated_requests_get_documented_replies(case, server):
    checks = schemathesis.checks
    case.call_and_validate(
        base_url=server.url,
        checks=[checks.not_a_server_error, checks.response_schema_conformance],
    )


def test_every_score_of_either_kind_of_cell_is_defined(predictor, tmp_path):
    rows = [
        [formula, 225, a, a, a, 90, 90, 90, 0, target]
        for formula, a in [("K4Br4", 6.6), ("K4Br2.8I1.2", 6.7), ("Cs4Rb4K24Br32", 13.4)]
        for target in ("dft", "measured")
    ]
    table = read_tables([str(write_csv(tmp_path / "t.csv", rows, [*HEADER, "target"]))], print)
    assert {*score_names(score(predictor, table)), "note"} == set(DEFINITIONS)


def test_the_model_card_gives_credit_and_defines_every_score(client):
    card = client.get("/models").json()
    for source in ("Materials Project", "Crystallography Open", "American Mineralogist"):
        assert source in card["training"]["credit"]
    assert "Fe" in card["elements"]
    assert card["scores"]
    assert set(card["definitions"]) == set(score_names(card["scores"])), "extend web/scores.py"
