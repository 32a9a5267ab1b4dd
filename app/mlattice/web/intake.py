"""What a request must pass before any work is done: the key, and the limits on its body."""

import asyncio
import codecs
import hmac
from typing import Any

import orjson
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from mlattice.errors import RefusalError
from mlattice.limits import MAX_BODY_BYTES
from mlattice.settings import Settings

KEY_HEADER = "X-API-Key"
_TOO_LARGE = f"The body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB: split the batch."


def check_key(request: Request, settings: Settings) -> None:
    """Refuse a request without the service's key, if it has one."""
    if settings.api_key is None:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = request.headers.get(KEY_HEADER) or (token if scheme.lower() == "bearer" else "")
    if not hmac.compare_digest(
        given.encode("latin-1"), settings.api_key.get_secret_value().encode()
    ):
        detail = f"This service needs its API key, in the {KEY_HEADER} header."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def read_json(request: Request, settings: Settings) -> Any:
    """The body as JSON, whatever its content type. One past the limit is not read to its end."""
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    body = bytearray()
    try:
        async with asyncio.timeout(settings.body_timeout):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive in time.") from None
    try:
        return orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise RefusalError(f"The body is not valid JSON: {error}.", field="") from None
