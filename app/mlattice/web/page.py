"""The page for people, at `/`."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).with_name("static")
_POLICY = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}


def add_page(application: FastAPI) -> None:
    """Serve the page and its files, which load nothing from other hosts."""

    @application.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers=_POLICY)

    application.mount("/static", StaticFiles(directory=_STATIC))
