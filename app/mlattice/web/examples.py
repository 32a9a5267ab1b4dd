"""The examples of `/docs`. A route declares requests, and the service itself answers them.

A new route needs only `Annotated[ItsRequest, body({"A name": {…}})]`.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import httpx
from fastapi import Body, FastAPI

CELLS = {
    "A bare formula": {"formula": "NaCl"},
    "A whole cell, system given": {"formula": "Mn16Zn24Ge24O96", "crystal_system": "cubic"},
    "Space group and z given": {"formula": "LiFePO4", "space_group": "Pnma", "z": 4},
}
REFUSED = {
    "Refused: a formula with two readings": {"formula": "sno2"},
    "Refused: a misspelt field": {"formula": "NaCl", "spacegroup": 225},
}
PREDICT = {
    **CELLS,
    "Three candidates": {"formula": "TiO2", "top_k": 3, "confidence": 0.95},
    "A solid solution": {"formula": "La0.7Sr0.3MnO3"},
    "The computed cell": {"formula": "GaAs", "target": "dft"},
    **REFUSED,
}
STRUCTURES = {
    "Two polymorphs": {"formula": "TiO2", "count": 2},
    "Space group given, for DFT": {
        "formula": "LiFePO4",
        "space_group": "Pnma",
        "target": "dft",
        "count": 1,
    },
    "Shared sites": {"formula": "La0.7Sr0.3MnO3", "count": 1},
    "Refused: too many": {"formula": "TiO2", "count": 500},
}
BATCH = {
    "Two formulas and a bad one": {
        "items": [{"formula": "MgO"}, {"formula": "NaxCoO2"}, {"formula": "GaAs", "z": 4}]
    },
    "Refused: not a batch": {"formula": "MgO"},
}
TABLES = {
    "A list": "MgO\nGaAs\n",
    "A table with a bad row": "sample,formula,space group\nA1,TiO2,I41/amd\nA2,NaxCoO2,\n",
    "Refused: no formula column": "sample,mass\nA1,0.25\n",
}


def body(examples: dict[str, Any], media_type: str = "application/json") -> Any:
    """Marks a route's parameter as its body, with these examples by their names."""
    named: Any = {name: {"value": value} for name, value in examples.items()}
    return Body(openapi_examples=named, media_type=media_type)


def _requests(path: str, operation: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each example's name, and its request as httpx takes it."""
    parameters = operation.get("parameters", [])
    url = path.format_map(
        {p["name"]: p["schema"]["enum"][0] for p in parameters if p["in"] == "path"}
    )
    if "requestBody" not in operation:
        yield "This service's reply", {"url": url}
        return
    [(media_type, content)] = operation["requestBody"]["content"].items()
    keyword = "json" if media_type == "application/json" else "content"
    for name, example in content["examples"].items():
        yield name, {"url": url, keyword: example["value"]}


async def with_replies(document: dict[str, Any], service: FastAPI) -> dict[str, Any]:
    """The OpenAPI `document`, with the reply of `service` to each example under its status."""
    document = deepcopy(document)
    transport = httpx.ASGITransport(service)
    async with httpx.AsyncClient(transport=transport, base_url="http://in-process") as client:
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                for name, request in _requests(path, operation):
                    reply = await client.request(method, **request)
                    media_type = reply.headers["content-type"].partition(";")[0]
                    value = reply.json() if media_type == "application/json" else reply.text
                    content = operation["responses"][str(reply.status_code)]["content"]
                    content[media_type].setdefault("examples", {})[name] = {"value": value}
    return document
