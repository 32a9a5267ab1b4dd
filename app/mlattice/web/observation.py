"""Gives each request an id, a log line and its metrics, and keeps tracebacks out of replies."""

import logging
import re
from random import getrandbits
from time import perf_counter

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlattice.web import logs, metrics

_LOG = logging.getLogger("mlattice")
_SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
_ITEMS = "mlattice.items"


def note_items(request: Request, count: int, *, refused: int) -> None:
    """Have the outcomes of a batch's `count` items counted along with its request."""
    request.scope[_ITEMS] = (count - refused, refused)


class Observation:
    """Plain ASGI middleware, which costs far less than Starlette's `BaseHTTPMiddleware`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one connection's event on."""
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status, failure = perf_counter(), 0, None
        request_id = dict(scope["headers"]).get(b"x-request-id")
        if not (request_id and _SAFE_ID.fullmatch(request_id)):
            request_id = b"%016x" % getrandbits(64)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await self.app(scope, receive, send_marked)
        except Exception as error:  # noqa: BLE001 - logged below, with the request's id
            failure = error
            if not status:
                detail = f"Internal error. The log has it under request {request_id.decode()}."
                await JSONResponse({"detail": detail}, 500)(scope, receive, send_marked)
        seconds = perf_counter() - started
        metrics.count_request(getattr(scope.get("route"), "path", "other"), status, seconds)
        if _ITEMS in scope:
            metrics.count_items(*scope[_ITEMS])
        else:
            scope["app"].state.last_single = started + seconds  # batches then take short turns
        fields = {
            "request_id": request_id.decode(),
            "method": scope["method"],
            "path": scope["path"][:200],
            "status": status,
            "ms": round(seconds * 1000, 2),
        }
        if failure:
            _LOG.error("request", exc_info=failure, extra={"fields": fields})
        elif _LOG.isEnabledFor(logging.INFO):
            logs.write_request(fields)
