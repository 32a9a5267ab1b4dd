"""Answers batches without holding up the requests around them, and in bounded memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from starlette.types import Receive, Scope, Send

from mlattice.prediction.predictor import Predictor
from mlattice.web.observation import note_items

BUSY = "The service is busy with other batches: try again shortly."
_SHORT_TURN, _LONG_TURN, _QUIET = 0.012, 0.12, 1.0
"""In seconds. The long, faster turn is taken if no other kind of request has come lately."""
_TOGETHER, _WITH_CANDIDATES = 1000, 32
"""The most items in a turn. With candidates, one may cost twenty times as much as those before."""
_LOOP_ROUNDS = 10  # in which a request that has arrived is read, gathered and answered
_PIECE_BYTES = 64 * 1024


async def hold_slot(request: Request) -> AsyncIterator[None]:
    """A dependency that holds one of a worker's places for batches until the reply has left."""
    slots: asyncio.Semaphore = request.app.state.batch_slots
    if slots.locked():
        raise HTTPException(503, BUSY, {"Retry-After": "1"})
    async with slots:
        yield


async def in_turns[Item, Part](
    work: Callable[[list[Item]], Part], items: list[Item], request: Request, most: int = _TOGETHER
) -> Sequence[Part]:
    """`work` on up to `most` items at a time, between other requests, until the client leaves.

    The loop waits for each turn: a thread that ran on would delay every socket call.
    """
    parts: list[Part] = []
    done, seconds_each = 0, _SHORT_TURN / 16
    while done < len(items):
        started = perf_counter()
        turn = _LONG_TURN if started - request.app.state.last_single > _QUIET else _SHORT_TURN
        some = items[done : done + max(1, min(int(turn / seconds_each), most))]
        parts.append(work(some))
        done, seconds_each = done + len(some), (perf_counter() - started) / len(some)
        for _ in range(_LOOP_ROUNDS):
            await asyncio.sleep(0)
        if await request.is_disconnected():
            raise HTTPException(408, "The client hung up.")
    return parts


async def answer(predictor: Predictor, items: list[Any], request: Request) -> Response:
    """The reply to a batch."""

    def work(some: list[Any]) -> tuple[bytes, int]:
        results = predictor.predict_many(some)
        return orjson.dumps(results)[1:-1], sum("error" in result for result in results)

    has_candidates = any(isinstance(item, dict) and item.get("top_k") for item in items)
    parts = await in_turns(work, items, request, _WITH_CANDIDATES if has_candidates else _TOGETHER)
    note_items(request, len(items), refused=sum(refused for _, refused in parts))
    results = b",".join(text for text, _ in parts)
    return PacedResponse(b'{"results":[%b]}' % results, media_type="application/json")


class PacedResponse(Response):
    """A long reply that leaves as fast as the client reads it, and is dropped if that stops.

    Sent in one piece, it would wait in the server's buffer, where no slot counts it.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:  # noqa: ARG002
        """Send the reply."""
        seconds = scope["app"].state.settings.body_timeout
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        with suppress(TimeoutError):  # the server closes a connection whose reply is unfinished
            for place in range(0, len(self.body) + 1, _PIECE_BYTES):
                piece = self.body[place : place + _PIECE_BYTES]
                message = {"body": piece, "more_body": len(piece) == _PIECE_BYTES}
                async with asyncio.timeout(seconds):
                    await send({"type": "http.response.body", **message})
