"""Answers batches without holding up the requests around them, and in bounded memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter
from typing import Any, TypeVar

import orjson
from fastapi import HTTPException, Request, Response
from starlette.types import Receive, Scope, Send

from mlattice.prediction.predictor import CHUNK, Predictor
from mlattice.web.observation import note_items

BUSY = "The service is busy with other batches: try again shortly."
_TURN_SECONDS = 0.012
_SECOND_THREAD = ThreadPoolExecutor(1)  # it starts with the first batch, so after any fork
_PIECE_BYTES = 64 * 1024
Item = TypeVar("Item")
Part = TypeVar("Part")


async def hold_slot(request: Request) -> AsyncIterator[None]:
    """A dependency that holds one of a worker's places for batches until the reply has left."""
    slots: asyncio.Semaphore = request.app.state.batch_slots
    if slots.locked():
        raise HTTPException(503, BUSY, {"Retry-After": "1"})
    async with slots:
        yield


async def in_turns(
    work: Callable[[list[Item]], Part], items: list[Item], request: Request
) -> Sequence[Part]:
    """`work` on a few items at a time, between other requests. It stops if the client hangs up.

    A second thread takes half of each turn, since the model's kernels run outside the GIL. The
    loop waits for it: a thread that ran on would delay every socket call.
    """
    parts: list[Part] = []
    done, size, turns = 0, 4, 0
    while done < len(items):
        started, half = perf_counter(), min(size, (len(items) - done + 1) // 2)
        first, second = items[done : done + half], items[done + half : done + 2 * half]
        other = _SECOND_THREAD.submit(work, second) if second else None
        parts += [work(first), *([other.result()] if other else [])]
        done, turns = done + 2 * half, turns + 1
        size = max(1, min(2 * CHUNK, int(half * _TURN_SECONDS / (perf_counter() - started))))
        await asyncio.sleep(0)
        if turns % 16 == 0 and await request.is_disconnected():
            raise HTTPException(408, "The client hung up.")
    return parts


async def answer(predictor: Predictor, items: list[Any], request: Request) -> Response:
    """The reply to a batch."""

    def work(some: list[Any]) -> tuple[bytes, int]:
        results = predictor.predict_many(some)
        return orjson.dumps(results)[1:-1], sum("error" in result for result in results)

    parts = await in_turns(work, items, request)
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
