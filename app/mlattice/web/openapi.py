"""What the OpenAPI page says of the routes, beyond the fields in `mlattice.schemas`."""

from typing import Annotated, Any

from fastapi import FastAPI, Path
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from mlattice.exports import EXPORTERS
from mlattice.schemas import BatchReply, BatchRequest, Prediction, PredictRequest
from mlattice.web.intake import KEY_HEADER

DESCRIPTION = """\
Predicts a crystal's conventional unit cell from its formula.

Lengths are in Å, angles in degrees and volumes in Å³. The shipped model predicts DFT cells, which
are about 1.7% larger in volume than measured ones.
"""

Code = Annotated[
    str, Path(description="The search code.", json_schema_extra={"enum": list(EXPORTERS)})
]


class Health(TypedDict):
    """The service is ready."""

    status: Annotated[str, Field(description='Always "ok".')]
    model_version: Annotated[str, Field(description="The version of the loaded model.")]


class ModelCard(TypedDict):
    """The loaded model."""

    version: Annotated[str, Field(description="The model's version.")]
    crystal_systems: Annotated[list[str], Field(description="The systems that it predicts.")]
    elements: Annotated[list[str], Field(description="The elements that it has training data for.")]
    training: Annotated[dict[str, Any], Field(description="Its training data, and their credit.")]
    scores: Annotated[dict[str, Any], Field(description="Measured errors. Names end in the unit.")]


class Problem(TypedDict):
    """One thing wrong with a request."""

    loc: Annotated[list[str], Field(description="Where: the body, then the field.")]
    msg: Annotated[str, Field(description="The cause and, where there is one, the fix.")]
    type: Annotated[str, Field(description="The kind of error.")]


class Refusal(TypedDict):
    """A request that cannot be answered."""

    detail: Annotated[list[Problem], Field(description="Up to five problems.")]


class Message(TypedDict):
    """A request that was turned away unread."""

    detail: Annotated[str, Field(description="Why.")]


_EXAMPLES = {
    "A bare formula": {"formula": "NaCl"},
    "A whole cell, system given": {"formula": "Mn16Zn24Ge24O96", "crystal_system": "cubic"},
    "Space group and z given": {"formula": "LiFePO4", "space_group": "Pnma", "z": 4},
    "Ten candidates": {"formula": "TiO2", "top_k": 10, "confidence": 0.95},
}
_SOLID_SOLUTION = {"A solid solution": {"formula": "La0.7Sr0.3MnO3"}}
_BATCH_EXAMPLE = {"Two formulas": {"items": [{"formula": "MgO"}, {"formula": "GaAs", "z": 4}]}}


def _operation(
    body: str, examples: dict[str, Any], reply: Any, others: dict[int, str]
) -> dict[str, Any]:
    content = {
        "schema": {"$ref": f"#/components/schemas/{body}"},
        "examples": {name: {"value": value} for name, value in examples.items()},
    }
    turned_away = {401: "The API key is missing or wrong", 408: "The body was too slow"}
    turned_away |= {413: "The body is over 4 MiB"} | others
    responses: dict[int, Any] = {200: {"model": reply}} if reply else {}
    for status, text in sorted((turned_away | {422: "Refused, with the reason"}).items()):
        kind = Refusal if status == 422 else Message
        schema = {"$ref": f"#/components/schemas/{kind.__name__}"}
        responses[status] = {
            "description": text,
            "content": {"application/json": {"schema": schema}},
        }
    return {
        "responses": responses,
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"application/json": content}}
        },
    }


PREDICT = _operation("PredictRequest", _EXAMPLES | _SOLID_SOLUTION, Prediction, {})
BATCH = _operation("BatchRequest", _BATCH_EXAMPLE, BatchReply, {503: "Busy: see Retry-After"})
EXPORT = _operation("PredictRequest", _EXAMPLES, None, {404: "No such search code"})


def complete(application: FastAPI, *, needs_key: bool) -> None:
    """Add what FastAPI cannot see, since the routes read their own bodies and key."""
    document = application.openapi()  # FastAPI keeps this very mapping, and serves it
    schemas = document["components"]["schemas"]
    for kind in (PredictRequest, BatchRequest, Refusal, Message):
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs", {}) | {kind.__name__: schema}
    # Added last, since pydantic cannot follow a reference to a schema that it did not write.
    items = {"$ref": "#/components/schemas/PredictRequest"}
    schemas["BatchRequest"]["properties"]["items"]["items"] = items
    if needs_key:
        scheme = {"type": "apiKey", "in": "header", "name": KEY_HEADER}
        document["components"]["securitySchemes"] = {"key": scheme}
        for operations in document["paths"].values():
            if "post" in operations:
                operations["post"]["security"] = [{"key": []}]
