"""The FastAPI application."""

import asyncio
import math

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from mlattice import Predictor, __version__
from mlattice.errors import MlatticeError
from mlattice.settings import Settings
from mlattice.web import page, refusals, routes
from mlattice.web.observation import Observation
from mlattice.web.prefix import Prefix
from mlattice.web.shortcut import Shortcut

_DESCRIPTION = """\
Predicts a crystal's conventional unit cell from its formula.

Lengths are in Å, angles in degrees and volumes in Å³. `/models` says what the loaded model was
fitted on, how well it does, and what its intervals assume.
"""


def create_api(settings: Settings, predictor: Predictor) -> FastAPI:
    """The routes alone, with no pages, logs or metrics."""
    api = FastAPI(
        title="mlattice",
        version=__version__,
        description=_DESCRIPTION,
        openapi_url=None,  # `page` serves it, with example replies
        telemetry={"tracing": False, "metrics": False, "logs": False},  # `Observation` does this
    )
    api.state.settings = settings
    api.state.batch_slots = asyncio.Semaphore(settings.max_batches)
    api.state.last_single = -math.inf
    api.include_router(routes.predicting(predictor, needs_key=settings.api_key is not None))
    api.include_router(routes.describing(predictor))
    refusals.add_handlers(api)
    return api


def create_app(settings: Settings, predictor: Predictor | None = None) -> FastAPI:
    """An application that is ready to answer: its model is loaded and warm."""
    predictor = predictor or Predictor.load(settings.models)
    predictor.warm_up()
    application = create_api(settings, predictor)
    # Examples come from a second copy, where they need no key or slot and are not counted.
    page.add_pages(application, create_api(Settings.model_construct(), predictor))

    # A request meets the last of these first.
    application.add_middleware(Shortcut, predictor=predictor, settings=settings)
    if settings.cors_origins:
        application.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["X-Request-ID", "Retry-After"],
        )
    if settings.root_path:
        _check_prefix(settings.root_path, [*application.openapi()["paths"], "/docs", "/static"])
        application.add_middleware(Prefix, prefix=settings.root_path)
    application.add_middleware(Observation)
    return application


def _check_prefix(prefix: str, paths: list[str]) -> None:
    if any(f"{path}/".startswith(f"{prefix}/") for path in paths):
        raise MlatticeError(f"MLATTICE_ROOT_PATH cannot be {prefix}, a path of the service's own.")
