"""A client for the Materials Project's summary API, with the official client's retry rules."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
import tenacity

from mlattice import __version__
from mlattice.errors import MlatticeError
from mlattice_train.report import Report

API_URL = "https://api.materialsproject.org"
PAGE_SIZE = 1000
_ATTEMPTS = 8
_LONGEST_WAIT = 600
_PASSING = {429, 500, 502, 503, 504}
_GNOME = "gnome_r2scan_statics"  # licensed for non-commercial use only
_QUERY = {
    "_fields": "material_id,structure,energy_above_hull,theoretical,builder_meta",
    "_sort_fields": "material_id",
    "deprecated": "false",
    "id_format": "legacy",
}


class Release(NamedTuple):
    """What the API serves now."""

    version: str
    controlled_batches: list[str]
    """Batches of entries under other terms than CC BY. An account that accepted them gets them."""

    def is_open(self, entry: dict[str, Any]) -> bool:
        """Whether an entry is under CC BY, which the API calls BY-C."""
        about = entry.get("builder_meta") or {}
        is_controlled = about.get("batch_id") in self.controlled_batches
        return not is_controlled and about.get("license") in (None, "BY-C")


class _PassingError(Exception):
    """A failure that a later attempt may not meet."""

    def __init__(self, problem: str, wait: float | None = None) -> None:
        super().__init__(problem)
        self.wait = wait


class _ForbiddenError(MlatticeError):
    pass


class MaterialsProject:
    """The key goes in one header, and into no message. Redirects are not followed with it."""

    def __init__(self, key: str, url: str, report: Report, first_wait: float = 1.0) -> None:
        if not (key and key.isascii() and key.isprintable()):
            raise MlatticeError("Set MP_API_KEY to your Materials Project API key.")
        self._key, self._report = key, report
        self._backoff = tenacity.wait_exponential(first_wait)
        self._client = httpx.Client(
            base_url=url,
            headers={
                "x-api-key": key,
                "user-agent": f"mlattice/{__version__} (unit-cell training)",
            },
            timeout=httpx.Timeout(120, connect=15),
        )

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def release(self) -> Release:
        """The version is "unknown" where the heartbeat is refused, as it is to some networks."""
        try:
            body = self._get("/heartbeat", {}, "db_version")
        except _ForbiddenError:
            return Release("unknown", [_GNOME])
        listed = body.get("access_controlled_batch_ids") or []
        return Release(str(body["db_version"]), sorted({_GNOME, *filter(None, listed)}))

    def page(self, release: Release, skip: int) -> tuple[list[dict[str, Any]], int]:
        """The entries after the first `skip`, and how many there are in all."""
        batches = release.controlled_batches
        without = {"batch_id_neq_any" if len(batches) > 1 else "batch_id_not_eq": ",".join(batches)}
        query = _QUERY | without | {"_limit": str(PAGE_SIZE), "_skip": str(skip)}
        body = self._get("/materials/summary/", query, "data", "meta")
        if not isinstance(body["meta"].get("total_doc"), int):
            raise MlatticeError(
                "The Materials Project's reply does not say how many entries it has."
            )
        return body["data"], body["meta"]["total_doc"]

    def _get(self, path: str, query: dict[str, str], *expected: str) -> dict[str, Any]:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=self._wait,
            before_sleep=lambda state: self._report(
                f"The Materials Project failed ({_failure(state)}); "
                f"retrying in {state.upcoming_sleep:.0f} s"
            ),
            reraise=True,
        )
        try:
            return retrying(self._attempt, path, query, expected)
        except _PassingError as error:
            raise MlatticeError(
                f"The Materials Project failed {_ATTEMPTS} times ({error}). "
                "Run the same command again to resume."
            ) from None

    def _wait(self, state: tenacity.RetryCallState) -> float:
        asked = _failure(state).wait
        return self._backoff(state) if asked is None else min(max(asked, 0), _LONGEST_WAIT)

    def _attempt(
        self, path: str, query: dict[str, str], expected: tuple[str, ...]
    ) -> dict[str, Any]:
        try:
            response = self._client.get(path, params=query)
        except httpx.HTTPError as error:
            raise _PassingError(type(error).__name__) from None
        status = response.status_code
        if status in _PASSING:
            raise _PassingError(f"status {status}", _retry_after(response))
        if status in (401, 403):
            raise _ForbiddenError(
                f"The Materials Project refused the key ({status}): check MP_API_KEY."
            )
        if not response.is_success:
            detail = response.text.replace(self._key, "<key>")[:300]
            raise MlatticeError(f"The Materials Project answered {status}: {detail}")
        try:
            body = response.json()
            return body | {name: body[name] for name in expected}
        except ValueError, KeyError, TypeError:
            raise _PassingError("a reply that is not the expected JSON") from None


def _failure(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def _retry_after(response: httpx.Response) -> float | None:
    """The header holds seconds or a date."""
    value = response.headers.get("retry-after", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except ValueError, TypeError:
        return None
