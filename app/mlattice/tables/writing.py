"""Writes tables safely: whole or not at all, and with users' text kept as text."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlattice.errors import MlatticeError

_STARTS_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?%?\s*|-")


def inert(cell: Any) -> Any:
    """`cell`, behind an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(cell, str) and _STARTS_FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def delimited(rows: Iterable[Sequence[Any]], separator: str = ",") -> bytes:
    """CSV or TSV lines, in UTF-8."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden path for a file or folder, which takes the name `path` only if all goes well."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise MlatticeError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    draft = path.with_name(f".{path.name[:200]}.{os.getpid()}.partial")
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)  # for a folder, this fails unless `path` is new or empty
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)
