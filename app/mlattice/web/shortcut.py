"""Answers the usual `/predict` and `/structures` requests without passing through FastAPI.

FastAPI's routing and dependencies cost over half as much as a prediction. This takes only a request
that has arrived whole and is answered with a 200. Any other goes on to the route, unchanged, so the
service gives the same replies without this file.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import orjson
from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlattice.prediction.predictor import Predictor
from mlattice.settings import Settings
from mlattice.web.keys import check_key

_LONGEST_BODY = 4096
_MOST_PREDICTIONS, _MOST_STRUCTURES = 64, 8
"""Requests that are answered together. Others wait meanwhile, and structures take far longer."""
_QUIET_ROUNDS = 4
"""Without a newcomer, after which those waiting are answered. Reading a request takes two."""
_PATIENCE_SECONDS = 0.1
"""Many clients send a body just after its headers. A slower one is left to the route."""


class _Gatherer:
    """Answers the requests that arrive on each other's heels together, which costs less for each.

    It waits by rounds of the event loop and not by the clock, so a lone request is hardly delayed.
    """

    def __init__(self, path: str, answer_all: Callable[[list[Any]], list[Any]], most: int) -> None:
        self.path = path
        """What the metrics read of a route."""
        self._answer_all, self._most = answer_all, most
        self._waiting: list[tuple[dict[str, Any], asyncio.Future[Any]]] = []
        self._quiet_rounds = 0

    async def answer(self, fields: dict[str, Any]) -> bytes | None:
        """The reply's JSON, or None if the request was not answered."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._on_round, loop)
        future = loop.create_future()
        self._waiting.append((fields, future))
        self._quiet_rounds = 0
        result = await future
        return None if "error" in result else orjson.dumps(result)

    def _on_round(self, loop: asyncio.AbstractEventLoop) -> None:
        self._quiet_rounds += 1
        if self._quiet_rounds >= _QUIET_ROUNDS or len(self._waiting) >= self._most:
            self._settle(self._waiting[: self._most])
            del self._waiting[: self._most]
        if self._waiting:
            loop.call_soon(self._on_round, loop)

    def _settle(self, together: list[tuple[dict[str, Any], asyncio.Future[Any]]]) -> None:
        try:
            results = self._answer_all([fields for fields, _ in together])
        except Exception:  # noqa: BLE001 - the route meets it again, for that request alone
            results = [{"error": None}] * len(together)
        for (_, future), result in zip(together, results, strict=True):
            if not future.cancelled():
                future.set_result(result)


class Shortcut:
    """ASGI middleware in front of the routes."""

    def __init__(self, app: ASGIApp, predictor: Predictor, settings: Settings) -> None:
        self.app, self._settings = app, settings
        gatherers = (
            _Gatherer("/predict", predictor.predict_many, _MOST_PREDICTIONS),
            _Gatherer("/structures", predictor.answer_structures_together, _MOST_STRUCTURES),
        )
        self._gatherers = {settings.root_path + one.path: one for one in gatherers}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer the request, or pass it on."""
        gatherer = self._gatherers.get(scope.get("path", ""))
        if not (gatherer and await self._may_take(scope)):
            await self.app(scope, receive, send)
            return
        first: Message | None = None
        reply = None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                first = await receive()
            fields = orjson.loads(first.get("body", b""))
        except TimeoutError, orjson.JSONDecodeError:
            pass
        else:
            if type(fields) is dict and not first.get("more_body"):
                reply = await gatherer.answer(fields)
        if reply is None:
            await self.app(scope, _replaying(first, receive), send)
            return
        scope["route"] = gatherer
        headers = [(b"content-length", b"%d" % len(reply)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    async def _may_take(self, scope: Scope) -> bool:
        if scope.get("method") != "POST":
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
