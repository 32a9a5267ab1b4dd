"""Answers the usual `/predict` request without passing through FastAPI.

FastAPI's routing and dependencies cost over half as much as a prediction. This takes only a request
that has arrived whole and is answered with a 200. Any other goes on to the route, unchanged, so the
service gives the same replies without this file.
"""

import asyncio
from types import SimpleNamespace
from typing import Any

import orjson
from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlattice.prediction.predictor import Predictor
from mlattice.settings import Settings
from mlattice.web.keys import check_key

_ROUTE = SimpleNamespace(path="/predict")
"""What the metrics read of a route."""
_LONGEST_BODY = 4096
_MOST_TOGETHER = 64
_PATIENCE_SECONDS = 0.1
"""Many clients send a body just after its headers. A slower one is left to the route."""


class _Gatherer:
    """Predicts the requests of one turn of the event loop together, which costs less for each."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._requests: list[dict[str, Any]] = []
        self._results: list[Any] = []

    async def answer(self, fields: dict[str, Any]) -> bytes | None:
        """The reply's JSON, or None if the request was not answered."""
        if len(self._requests) == _MOST_TOGETHER:
            self._requests, self._results = [], []
        requests, results, place = self._requests, self._results, len(self._requests)
        requests.append(fields)
        await asyncio.sleep(0)  # lets the others join. The first to wake predicts for all
        if not results:
            if requests is self._requests:
                self._requests, self._results = [], []
            try:
                results += self._predictor.predict_many(requests)
            except Exception:  # noqa: BLE001 - the route meets it again, for that request alone
                results += [{"error": None}] * len(requests)
        return None if "error" in results[place] else orjson.dumps(results[place])


class Shortcut:
    """ASGI middleware in front of the route."""

    def __init__(self, app: ASGIApp, predictor: Predictor, settings: Settings) -> None:
        self.app, self._settings = app, settings
        self._path = settings.root_path + _ROUTE.path
        self._gatherer = _Gatherer(predictor)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer the request, or pass it on."""
        if not await self._may_take(scope):
            await self.app(scope, receive, send)
            return
        first: Message | None = None
        reply = None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                first = await receive()
            fields = orjson.loads(first.get("body", b""))
        except (TimeoutError, orjson.JSONDecodeError):
            pass
        else:
            if type(fields) is dict and not first.get("more_body"):
                reply = await self._gatherer.answer(fields)
        if reply is None:
            await self.app(scope, _replaying(first, receive), send)
            return
        scope["route"] = _ROUTE
        headers = [(b"content-length", b"%d" % len(reply)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    async def _may_take(self, scope: Scope) -> bool:
        if scope.get("path") != self._path or scope.get("method") != "POST":
            return False
        try:
            await check_key(Request(scope), self._settings)
        except HTTPException:
            return False
        return 0 < int(dict(scope["headers"]).get(b"content-length", 0)) <= _LONGEST_BODY


def _replaying(first: Message | None, receive: Receive) -> Receive:
    """`receive`, with the message that was taken from it put back."""
    waiting = [first] if first else []

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
