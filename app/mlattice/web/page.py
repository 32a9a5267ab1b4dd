"""The two pages: `/` for people, and `/docs` with the OpenAPI document that it shows."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from mlattice.web import examples

_STATIC = Path(__file__).with_name("static")
_POLICY = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Any:
        """After an upgrade, a browser must not mix the new modules with those that it kept."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_pages(application: FastAPI, example_service: FastAPI) -> None:
    """Serve the pages and their files. Their links are relative, and none leads to another host."""
    document: dict[str, Any] = {}

    @application.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers=_POLICY | {"Cache-Control": "no-cache"})

    @application.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_STATIC / "docs.html")

    @application.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> JSONResponse:
        if not document:
            document.update(await examples.with_replies(application.openapi(), example_service))
        prefix = request.scope.get("root_path")
        return JSONResponse(document | ({"servers": [{"url": prefix}]} if prefix else {}))

    application.mount("/static/swagger", _Files(packages=[("fastapi_offline", "static")]))
    application.mount("/static", _Files(directory=_STATIC))
