"""The replies that only the service gives. Those of the predictor are in `mlattice.schemas`."""

from typing import Annotated, Any, TypedDict

from pydantic import Field

from mlattice.web import batches, intake, keys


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
    definitions: Annotated[dict[str, str], Field(description="What each name in scores means.")]
    intervals: Annotated[str, Field(description="What a prediction's intervals assume.")]


class ScreenedRow(TypedDict):
    """One row of a table."""

    request: Annotated[dict[str, str], Field(description="The request that the row makes.")]
    result: Annotated[
        dict[str, Any],
        Field(description="The columns that `mlattice screen` adds. A refused row has an `error`."),
    ]


class ScreenedTable(TypedDict):
    """The answers to a table."""

    read: Annotated[str, Field(description="Which sheet, header and columns were read.")]
    rows: Annotated[list[ScreenedRow], Field(description="Each row that is not empty, in order.")]


class Problem(TypedDict):
    """One thing wrong with a request."""

    loc: Annotated[list[str], Field(description="Where: the body or query, then the field.")]
    msg: Annotated[str, Field(description="The cause and, where there is one, the fix.")]
    type: Annotated[str, Field(description="The kind of error.")]


class Refusal(TypedDict):
    """A request that cannot be answered."""

    detail: Annotated[list[Problem], Field(description="Up to five problems.")]


class Message(TypedDict):
    """A request that was turned away."""

    detail: Annotated[str, Field(description="Why.")]


def _error(description: str, model: type, *details: str) -> dict[str, Any]:
    examples = {detail: {"value": {"detail": detail}} for detail in details}
    content = {"application/json": {"examples": examples}}
    return {"description": description, "model": model, "content": content}


def turned_away(description: str, *details: str) -> dict[str, Any]:
    """An entry of a route's `responses`, with the very sentences that the service sends."""
    return _error(description, Message, *details)


def files(*media_types: str) -> dict[str, Any]:
    """An entry of a route's `responses`, for a reply that may be a file of these types."""
    return {"content": {name: {"schema": {"type": "string"}} for name in media_types}}


TEXT = files("text/plain")
"""A 200 of text. With `PlainTextResponse` as a route's class, its errors would be called text."""
GUARDED: dict[int | str, dict[str, Any]] = {
    401: turned_away("The API key is missing or wrong", keys.NO_KEY, keys.WRONG_KEY),
    408: turned_away("The body was too slow", intake.TOO_SLOW),
    413: turned_away("The body is too large", intake.TOO_LARGE),
    422: _error("Refused, with the reason", Refusal),
}
BUSY: dict[int | str, dict[str, Any]] = {503: turned_away("Busy: see Retry-After", batches.BUSY)}
