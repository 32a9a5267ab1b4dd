"""The FastAPI application. `mlattice serve` runs it, and so does `uvicorn app.main:app`."""

from functools import cache

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from app import __version__
from app.errors import MlatticeError
from app.predictor import Predictor
from app.settings import Settings, read_settings
from app.web import logs, openapi, page, refusals, routes
from app.web.observation import Observation


def create_app(settings: Settings, predictor: Predictor | None = None) -> FastAPI:
    """An application that is ready to answer: its model is loaded and warm."""
    predictor = predictor or Predictor.load(settings.models)
    predictor.warm_up()
    application = FastAPIOffline(
        title="mlattice",
        version=__version__,
        description=openapi.DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    routes.add_routes(application, predictor, settings)
    page.add_page(application)
    refusals.add_handlers(application)
    openapi.complete(application, needs_key=settings.api_key is not None)
    if settings.cors_origins:
        application.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
        )
    application.add_middleware(Observation)
    return application


@cache
def __getattr__(name: str) -> FastAPI:
    """Build `app` when a server asks for it, so that importing this module loads no model."""
    if name != "app":
        raise AttributeError(name)
    try:
        settings = read_settings()
        logs.configure(settings.log_level)
        return create_app(settings)
    except MlatticeError as error:
        raise SystemExit(f"mlattice: {error}") from None
