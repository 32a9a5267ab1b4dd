"""Numbers, flags and words, as people type them in a table."""

import math
import re
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

from mlattice.errors import RefusalError
from mlattice.tables.reading import is_missing

type Row = Mapping[str, Any]
"""A row's values by column name."""

_UNCERTAINTY = re.compile(r"\s*(\(\s*[0-9.]+\s*\)|(±|\+/?-)\s*[0-9.]+)")
_UNIT = re.compile(r"\s*(å|°|deg(rees?)?)$")
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False}


def _plain(value: Any) -> str:
    """In lower case and ASCII, with a decimal point."""
    return normalize("NFKC", str(value)[:100]).strip().lower().replace(",", ".").replace("−", "-")


def number(row: Row, name: str) -> float:
    """NaN where there is no value. An uncertainty, as in 3.9050(1), is left off."""
    value: Any = row.get(name)
    if value is None or value == "":
        return math.nan
    try:
        found = float(value)
    except ValueError, TypeError:
        try:
            found = float(_UNIT.sub("", _UNCERTAINTY.sub("", _plain(value), count=1)))
        except ValueError:
            found = math.nan
    if math.isfinite(found) or is_missing(value):
        return found
    raise RefusalError(f"{name} is not a number: {str(value)[:40]!r}.")


def flag(row: Row, name: str) -> bool | None:
    """None where there is no value."""
    value = row.get(name)
    if value is None:
        return None
    if value in _FLAGS:
        return _FLAGS[value]
    if is_missing(value):
        return None
    if _plain(value) not in _FLAGS:
        raise RefusalError(f"{name} must be 1 or 0, not {str(value)[:40]!r}.")
    return _FLAGS[_plain(value)]


def word(row: Row, name: str, choices: tuple[str, ...]) -> str | None:
    """One of `choices`, or None where there is no value."""
    value = row.get(name)
    if value in choices:
        return value
    if is_missing(value):
        return None
    if _plain(value) not in choices:
        raise RefusalError(f"{name} must be {' or '.join(choices)}, not {str(value)[:40]!r}.")
    return _plain(value)
