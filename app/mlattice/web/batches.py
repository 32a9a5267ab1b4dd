"""Answers batches without holding up the requests around them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import orjson
from fastapi import HTTPException, Request

from mlattice.prediction.predictor import CHUNK, Predictor
from mlattice.web import metrics

_TURN_SECONDS = 0.007


class Batches:
    """Batches take turns with other requests on the event loop.

    A thread would be no faster under the GIL, and would delay every socket call of the loop.
    """

    def __init__(self, predictor: Predictor, most: int) -> None:
        self._predictor, self._most, self._running = predictor, most, 0

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Hold one of the places that bound the batches' memory, or refuse with 503."""
        if self._running >= self._most:
            detail = f"{self._most} batches are running already: try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "1"})
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1

    async def answer(self, items: list[Any], request: Request) -> bytes:
        """The reply's JSON. The work stops if the client hangs up."""
        parts, refused, done, size = [], 0, 0, 4
        while done < len(items):
            started = perf_counter()
            results = self._predictor.predict_many(items[done : done + size])
            refused += sum("error" in result for result in results)
            parts.append(orjson.dumps(results)[1:-1])
            done += size
            size = max(1, min(CHUNK, int(size * _TURN_SECONDS / (perf_counter() - started))))
            await asyncio.sleep(0)
            if len(parts) % 16 == 0 and await request.is_disconnected():
                raise HTTPException(408, "The client hung up.")
        metrics.count_items(len(items) - refused, refused)
        return b'{"results":[%b]}' % b",".join(parts)
