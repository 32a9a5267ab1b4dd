"""Asks a running service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from mlattice.errors import MlatticeError
from mlattice.limits import MAX_BATCH

_TIMEOUT = httpx.Timeout(60, connect=5)


def predict_many(url: str, requests: list[dict[str, Any]]) -> list[Any]:
    """What `Predictor.predict_many` gives, from the service at `url`."""
    with _connected(url) as client:
        if len(requests) == 1:  # which a service busy with batches still answers
            return [_one(client, "/predict", requests[0], "cell_formula")]
        results = []
        for start in range(0, len(requests), MAX_BATCH):
            batch = {"items": requests[start : start + MAX_BATCH]}
            results += _checked(client.post("/predict/batch", json=batch))["results"]
        return results


def structures(url: str, request: dict[str, Any]) -> Any:
    """The reply of `POST /structures`, or the request's `formula` and an `error`."""
    with _connected(url) as client:
        return _one(client, "/structures", request, "structures")


@contextmanager
def _connected(url: str) -> Iterator[httpx.Client]:
    """A client for the service, whose failures become plain messages."""
    url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/predict")
    key = os.environ.get("MLATTICE_API_KEY", "").strip()
    if not key.isprintable():
        raise MlatticeError("MLATTICE_API_KEY holds a line break or another control character.")
    try:
        headers = {b"X-API-Key": key.encode()} if key else {}
        with httpx.Client(base_url=url, timeout=_TIMEOUT, headers=headers) as client:
            yield client
    except httpx.TimeoutException:
        raise MlatticeError(f"The service at {url} did not answer in time.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise MlatticeError(
            f"Cannot reach a service at {url}: {error}. Is `mlattice serve` running there?"
        ) from None
    except ValueError, KeyError, TypeError:
        raise MlatticeError(f"{url} does not answer like an mlattice service.") from None


def _one(client: httpx.Client, path: str, request: dict[str, Any], expected: str) -> Any:
    response = client.post(path, json=request)
    if response.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
        reasons = (problem["msg"] for problem in response.json()["detail"])
        return {"formula": request["formula"], "error": " ".join(reasons)}
    reply = _checked(response)
    if expected not in reply:
        raise ValueError(f"no {expected}")
    return reply


def _checked(response: httpx.Response) -> Any:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise MlatticeError("The service needs its API key: set MLATTICE_API_KEY to it.")
    if not response.is_success:
        raise MlatticeError(
            f"{response.url} answered {response.status_code} {response.reason_phrase}: "
            f"{response.text[:200]!r}"
        )
    return response.json()
