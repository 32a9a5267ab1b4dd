"""Renders refusals as 422, in FastAPI's usual form. Input is not echoed: it may be 4 MiB."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from mlattice.errors import RefusalError
from mlattice.schemas import BatchRequest, PredictRequest, StructuresRequest, explain

_MOST_PROBLEMS = 5
_BODIES: dict[str, type[BaseModel]] = {"batch": BatchRequest, "structures": StructuresRequest}


def _problem(error: Any, request: type[BaseModel]) -> dict[str, Any]:
    part, *place = error["loc"]
    if error["type"] == "json_invalid":
        message = f"The body is not valid JSON: {error['ctx']['error']}, at character {place[0]}."
        return {"loc": [part], "msg": message, "type": "json_invalid"}
    if part == "query":
        name = str(place[0])[:100]
        return {"loc": [part, name], "msg": f"{name}: {error['msg']}.", "type": error["type"]}
    kind = error["type"] if place else "model_type"  # no body at all, or not an object
    within: Any = {**error, "loc": place, "type": kind}
    return {
        "loc": [part, *(str(name)[:100] for name in place)],
        "msg": explain(within, request),
        "type": kind,
    }


def add_handlers(application: FastAPI) -> None:
    """Handle the predictor's refusals and FastAPI's."""

    @application.exception_handler(RefusalError)
    async def refused(_: Request, refusal: RefusalError) -> JSONResponse:
        place = ["body", refusal.field] if refusal.field else ["body"]
        problem = {"loc": place, "msg": str(refusal), "type": "value_error"}
        return JSONResponse({"detail": [problem]}, 422)

    @application.exception_handler(RequestValidationError)
    async def invalid(request: Request, invalid: RequestValidationError) -> JSONResponse:
        kind = _BODIES.get(request.scope["path"].rpartition("/")[2], PredictRequest)
        errors = invalid.errors()[:_MOST_PROBLEMS]
        return JSONResponse({"detail": [_problem(one, kind) for one in errors]}, 422)
