"""The API's routes.

They read and write their own JSON: FastAPI's body handling would cost more than a prediction.
"""

from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from mlattice import Predictor
from mlattice.exports import EXPORTERS, export
from mlattice.schemas import BatchRequest, PredictRequest, validated
from mlattice.settings import Settings
from mlattice.web import metrics, openapi
from mlattice.web.batches import Batches
from mlattice.web.intake import check_key, read_json

_JSON = "application/json"


def add_routes(application: FastAPI, predictor: Predictor, settings: Settings) -> None:
    """Add the routes, the busiest first: they are matched in order."""
    batches = Batches(predictor, settings.max_batches)

    @application.post("/predict", **openapi.PREDICT)
    async def predict(request: Request) -> Response:
        """The conventional cell of a formula. Lengths are in Å, angles in degrees."""
        check_key(request, settings)
        fields = validated(PredictRequest, await read_json(request, settings))
        return Response(orjson.dumps(predictor.answer(fields)), media_type=_JSON)

    @application.post("/predict/batch", **openapi.BATCH)
    async def predict_batch(request: Request) -> Response:
        """Up to 10,000 requests. A bad item gets an `error`, and the others are answered."""
        check_key(request, settings)
        with batches.slot():
            items = validated(BatchRequest, await read_json(request, settings)).items
            return Response(await batches.answer(items, request), media_type=_JSON)

    @application.post("/export/{code}", response_class=PlainTextResponse, **openapi.EXPORT)
    async def export_input(request: Request, code: openapi.Code) -> Response:
        """The cell's contents and volume, as input for a structure-prediction code."""
        check_key(request, settings)
        if code.lower() not in EXPORTERS:
            raise HTTPException(404, f"No such export: use one of {', '.join(EXPORTERS)}.")
        fields = validated(PredictRequest, await read_json(request, settings))
        return PlainTextResponse(export(code.lower(), predictor.answer(fields), fields.confidence))

    @application.get("/health")
    async def health() -> openapi.Health:
        """200 once the model is loaded and warm. Until then the port is closed."""
        return {"status": "ok", "model_version": predictor.version}

    @application.get("/models")
    async def models() -> openapi.ModelCard:
        """The model's version, training data and credit, elements and measured errors."""
        manifest: Any = predictor.model.manifest
        return {
            "version": predictor.version,
            "crystal_systems": manifest["crystal_systems"],
            "elements": predictor.elements,
            "training": manifest["training"],
            "scores": manifest.get("scores", {}),
        }

    @application.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        """Request counts and times, for Prometheus."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
