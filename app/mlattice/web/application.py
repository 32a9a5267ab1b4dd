"""The FastAPI application."""

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from mlattice import Predictor, __version__
from mlattice.settings import Settings
from mlattice.web import openapi, page, refusals, routes
from mlattice.web.observation import Observation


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
