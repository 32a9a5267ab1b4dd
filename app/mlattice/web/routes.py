"""The API's routes. A route that returns a `Response` spares FastAPI from checking the reply."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response, Security
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from mlattice import Predictor
from mlattice.exports.candidates import candidate_seed
from mlattice.exports.codes import CODES
from mlattice.exports.seeds import seed_for
from mlattice.limits import MAX_CANDIDATES
from mlattice.schemas import (
    BatchReply,
    BatchRequest,
    Prediction,
    PredictRequest,
    StructuresReply,
    StructuresRequest,
)
from mlattice.web import batches, examples, keys, metrics, replies, scores, screening
from mlattice.web.examples import body
from mlattice.web.intake import GuardedRoute

_NO_SUCH_CODE = f"No such export: use one of {', '.join(CODES)}."
_Code = Annotated[
    str, Path(description="The search code.", json_schema_extra={"enum": list(CODES)})
]
_Rank = Annotated[
    int | None,
    Query(ge=1, le=MAX_CANDIDATES, description="Export this candidate, with its group and cell."),
]


def predicting(predictor: Predictor, *, needs_key: bool) -> APIRouter:
    """The routes that predict. All need the key, and have the limits on a body."""
    schemes = [Security(keys.HEADER), Security(keys.BEARER)] if needs_key else []
    router = APIRouter(route_class=GuardedRoute, dependencies=schemes, responses=replies.GUARDED)
    as_batch: dict[str, Any] = {
        "dependencies": [Depends(batches.hold_slot)],
        "responses": replies.BUSY,
    }

    @router.post("/predict", response_model=Prediction)
    async def predict(fields: Annotated[PredictRequest, body(examples.PREDICT)]) -> Response:
        """The conventional cell of a formula. Lengths are in Å, angles in degrees."""
        return Response(orjson.dumps(predictor.answer(fields)), media_type="application/json")

    @router.post("/predict/batch", response_model=BatchReply, **as_batch)
    async def predict_batch(
        batch: Annotated[BatchRequest, body(examples.BATCH)], request: Request
    ) -> Response:
        """Up to 10,000 requests. A bad item gets an `error`, and the others are answered."""
        return await batches.answer(predictor, batch.items, request)

    @router.post("/structures", response_model=StructuresReply)
    async def structures(
        fields: Annotated[StructuresRequest, body(examples.STRUCTURES)],
    ) -> Response:
        """Ranked starting structures, each with its cell, its sites and a CIF."""
        reply = predictor.answer_structures(fields)
        return Response(orjson.dumps(reply), media_type="application/json")

    @router.post(
        "/screen",
        response_model=replies.ScreenedTable,
        dependencies=as_batch["dependencies"],
        responses=replies.BUSY | {200: replies.files(*screening.FILE_TYPES.values())},
    )
    async def screen(
        options: Annotated[screening.Options, Query()],
        request: Request,
        table: Annotated[bytes, body(examples.TABLES, "text/csv")] = b"",
    ) -> Response:
        """A cell for each row of a CSV or .xlsx file, or of a list with one formula a line."""
        return await screening.answer(predictor, table, options, request)

    @router.post(
        "/export/{code}",
        response_class=Response,
        responses={
            200: replies.TEXT,
            404: replies.turned_away("No such search code", _NO_SUCH_CODE),
        },
    )
    async def export_input(
        code: _Code,
        fields: Annotated[PredictRequest, body(examples.CELLS | examples.REFUSED)],
        candidate: _Rank = None,
    ) -> Response:
        """Input for a structure-prediction code. Warnings are comments at its top."""
        if code.lower() not in CODES:
            raise HTTPException(404, _NO_SUCH_CODE)
        chosen = CODES[code.lower()]
        seeding = chosen, dict(fields), predictor.answer
        seed = candidate_seed(*seeding, candidate) if candidate else seed_for(*seeding)
        return PlainTextResponse(chosen.write(seed))

    return router


def describing(predictor: Predictor) -> APIRouter:
    """The routes that describe the service. They are open to all."""
    router = APIRouter()

    @router.get("/health")
    async def health() -> replies.Health:
        """200 once the model is loaded and warm. Until then the port is closed."""
        return {"status": "ok", "model_version": predictor.version}

    @router.get("/models")
    async def models() -> replies.ModelCard:
        """The model's version, training data and credit, elements, and scores, each defined."""
        manifest: Any = predictor.model.manifest
        return {
            "version": predictor.version,
            "crystal_systems": manifest["crystal_systems"],
            "elements": predictor.elements,
            "training": manifest["training"],
            "scores": manifest.get("scores", {}),
            "definitions": scores.definitions(manifest.get("scores", {})),
            "intervals": scores.INTERVALS,
        }

    @router.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Request counts and times, for Prometheus."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
