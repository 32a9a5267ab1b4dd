"""What a request must pass before FastAPI parses it: the key, and the limits on its body."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from mlattice.limits import MAX_BODY_BYTES
from mlattice.web.keys import check_key

TOO_LARGE = f"The body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB: split it."
TOO_SLOW = "The body did not arrive in time."
_MOST_FIELDS = 20
"""More than any request has. Each unknown field costs an error, and 4 MiB hold very many."""


class _LimitedRequest(Request):
    """FastAPI's own `max_body_size` has no limit on time, and refuses in plain text."""

    async def body(self) -> bytes:
        """The body. One past a limit is not read to its end."""
        if not hasattr(self, "_body"):
            self._body = await self._read()
        return self._body

    async def _read(self) -> bytes:
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
        body = bytearray()
        try:
            async with asyncio.timeout(self.app.state.settings.body_timeout):
                async for chunk in self.stream():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise HTTPException(413, TOO_LARGE)
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, TOO_SLOW, {"Connection": "close"}) from None
        return bytes(body)

    async def json(self) -> Any:
        """Unlike `json`, orjson refuses NaN, half a surrogate pair and endless nesting."""
        value = orjson.loads((await self.body()).removeprefix(codecs.BOM_UTF8))
        return dict(islice(value.items(), _MOST_FIELDS)) if isinstance(value, dict) else value


class GuardedRoute(APIRoute):
    """A route that needs the key, and whose body is limited.

    The key is checked here since FastAPI reads and parses a body before it runs any dependency.
    """

    def get_route_handler(self) -> Any:
        """FastAPI's handler, behind the checks."""
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
        # The body is what the route says, whatever the client says: `curl -d` calls JSON a form.
        declared = getattr(self.body_field and self.body_field.field_info, "media_type", "")
        content_type = (b"content-type", declared.encode())

        async def guarded(request: Request) -> Response:
            await check_key(request, request.app.state.settings)
            request.scope["headers"] = [content_type, *request.scope["headers"]]
            return await handle(_LimitedRequest(request.scope, request.receive))

        return guarded
