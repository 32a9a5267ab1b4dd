"""A client for the Materials Project's summary API, with the official client's retry rules."""

import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from mlattice import __version__
from mlattice.errors import MlatticeError
from mlattice_train.table import Report

API_URL = "https://api.materialsproject.org"
PAGE_SIZE = 1000
_ATTEMPTS = 8
_LONGEST_WAIT = 600
_PASSING = {429, 500, 502, 503, 504}
_QUERY = {
    "_fields": "material_id,structure,energy_above_hull",
    "_sort_fields": "material_id",
    "deprecated": "false",
    "batch_id_not_eq": "gnome_r2scan_statics",  # GNoME is licensed for non-commercial use only
}


class MaterialsProject:
    """The key goes in one header, and into no message. Redirects are not followed with it."""

    def __init__(self, key: str, url: str, report: Report, first_wait: float = 1.0) -> None:
        if not (key and key.isascii() and key.isprintable()):
            raise MlatticeError("Set MP_API_KEY to your Materials Project API key.")
        self._key, self._report, self._first_wait = key, report, first_wait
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

    def database_version(self) -> str:
        """The release that the API serves now."""
        return str(self._get("/heartbeat", {}, "db_version")["db_version"])

    def page(self, skip: int) -> tuple[list[dict[str, Any]], int]:
        """The entries after the first `skip`, and how many there are in all."""
        query = _QUERY | {"_limit": str(PAGE_SIZE), "_skip": str(skip)}
        body = self._get("/materials/summary/", query, "data", "meta")
        if not isinstance(body["meta"].get("total_doc"), int):
            raise MlatticeError(
                "The Materials Project's reply does not say how many entries it has."
            )
        return body["data"], body["meta"]["total_doc"]

    def _get(self, path: str, query: dict[str, str], *expected: str) -> dict[str, Any]:
        for attempt in range(_ATTEMPTS):
            wait = self._first_wait * 2**attempt
            try:
                response = self._client.get(path, params=query)
                if response.is_success:
                    body = response.json()
                    return {name: body[name] for name in expected}
                problem = f"status {response.status_code}"
                self._raise_if_final(response)
                wait = _retry_after(response, wait)
            except httpx.HTTPError as error:
                problem = type(error).__name__
            except (ValueError, KeyError, TypeError):
                problem = "a reply that is not the expected JSON"
            if attempt < _ATTEMPTS - 1:
                self._report(f"The Materials Project failed ({problem}); retrying in {wait:.0f} s")
                time.sleep(wait)
        raise MlatticeError(
            f"The Materials Project failed {_ATTEMPTS} times ({problem}). "
            "Run the same command again to resume."
        )

    def _raise_if_final(self, response: httpx.Response) -> None:
        status = response.status_code
        if status in (401, 403):
            raise MlatticeError(
                f"The Materials Project refused the key ({status}): check MP_API_KEY."
            )
        if status not in _PASSING:
            detail = response.text.replace(self._key, "<key>")[:300]
            raise MlatticeError(f"The Materials Project answered {status}: {detail}")


def _retry_after(response: httpx.Response, default: float) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("retry-after", "").strip()
    try:
        if value.replace(".", "", 1).isdecimal():
            return min(float(value), _LONGEST_WAIT)
        seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return default
    return min(max(seconds, 0), _LONGEST_WAIT)
