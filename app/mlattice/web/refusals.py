"""Renders refusals as 422, in FastAPI's usual form."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from mlattice.errors import RefusalError
from mlattice.schemas import explain, problems


def add_handlers(application: FastAPI) -> None:
    """Handle `RefusalError` and pydantic's errors. Input is not echoed: it may be 4 MiB."""

    @application.exception_handler(RefusalError)
    async def refused(_: Request, refusal: RefusalError) -> JSONResponse:
        place = ["body", refusal.field] if refusal.field else ["body"]
        kind = "value_error" if refusal.field else "json_invalid"
        return JSONResponse({"detail": [{"loc": place, "msg": str(refusal), "type": kind}]}, 422)

    @application.exception_handler(ValidationError)
    async def invalid(_: Request, error: ValidationError) -> JSONResponse:
        detail = [
            {
                "loc": ["body", *(str(name)[:100] for name in problem["loc"])],
                "msg": explain(problem, is_batch=error.title == "BatchRequest"),
                "type": problem["type"],
            }
            for problem in problems(error)
        ]
        return JSONResponse({"detail": detail}, 422)
