"""The API key, which may come in either of two headers."""

import hmac

from fastapi import HTTPException, Request
from fastapi.security import APIKeyHeader, HTTPBearer

from mlattice.settings import Settings

HEADER = APIKeyHeader(name="X-API-Key", scheme_name="key", auto_error=False)
BEARER = HTTPBearer(scheme_name="bearer", description="The same key.", auto_error=False)
NO_KEY = "This service needs its API key, in the X-API-Key header."
WRONG_KEY = "The API key that was sent is not this service's key."


async def check_key(request: Request, settings: Settings) -> None:
    """Refuse a request without the service's key, if it has one."""
    if settings.api_key is None:
        return
    given = await HEADER(request)
    if not given and (bearer := await BEARER(request)):
        given = bearer.credentials
    if not (given and _is_key(given, settings.api_key.get_secret_value())):
        raise HTTPException(401, WRONG_KEY if given else NO_KEY, {"WWW-Authenticate": "Bearer"})


def _is_key(given: str, key: str) -> bool:
    """Headers are read as Latin-1, which some clients do send. curl and our pages send UTF-8."""
    from_utf8 = key.encode().decode("latin-1").strip()  # stripped, as FastAPI strips a token
    sent = given.strip().encode()
    return any(hmac.compare_digest(sent, form.encode()) for form in (key, from_utf8))
