"""Reads an uploaded table within limits. A small workbook can stand for a vast table."""

import io
import re
import zipfile
from typing import Any, NamedTuple

from mlattice.errors import MlatticeError
from mlattice.limits import MAX_BATCH, MAX_TABLE_BYTES, MAX_TABLE_CELLS
from mlattice.screen.inputs import open_requests
from mlattice.tables.reading import GZIP, PARQUET
from mlattice.tables.table import Choices, Table

SPLIT_IT = "Split it, or use the command mlattice screen."
# The reader suggests the command's options, which an upload lacks.
_WITHOUT_OPTIONS = {
    r", or (name|choose) [^.]* with --[^.]*| \(see --sheet\)": "",
    r"name the sheet to read with --sheet": "unhide it",
    r"choose with --column '.*'": "rename one",
}


class Upload(NamedTuple):
    """A table, read to its end. Its `table` has no rows left."""

    table: Table
    rows: list[list[Any]]
    description: str


def read(content: bytes, name: str) -> Upload:
    """The table with a formula column, or the list of formulas, in `content`."""
    if content.startswith((GZIP, PARQUET)):
        raise MlatticeError(f"{name} is compressed or Parquet: save it as CSV or .xlsx.")
    if _unpacked_size(content) > MAX_TABLE_BYTES:
        raise _too_large(name, f"{MAX_TABLE_BYTES >> 20} MiB when unpacked")
    try:
        with open_requests(name, Choices(), content) as table:
            rows = _rows_within_limits(table, name)
    except MlatticeError as error:
        raise MlatticeError(_without_options(str(error))) from None
    description = _without_options(table.describe())
    return Upload(Table(table.header, table.columns, iter(())), rows, description)


def _unpacked_size(content: bytes) -> int:
    """What a workbook states, and `zipfile` holds it to. The reader explains a damaged one."""
    try:
        return sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
    except zipfile.BadZipFile:
        return 0


def _rows_within_limits(table: Table, name: str) -> list[list[Any]]:
    rows: list[list[Any]] = []
    n_cells, n_characters = len(table.header), 0
    for _, cells in table.rows:
        rows.append(cells)
        n_cells += len(cells)
        n_characters += sum(len(cell) for cell in cells if isinstance(cell, str))
        if len(rows) > MAX_BATCH:
            raise _too_large(name, f"{MAX_BATCH:,} rows")
        if n_cells > MAX_TABLE_CELLS:
            raise _too_large(name, f"{MAX_TABLE_CELLS:,} cells")
        if n_characters > MAX_TABLE_BYTES:  # a workbook stores repeated text once
            raise _too_large(name, f"{MAX_TABLE_BYTES >> 20} MiB of text")
    return rows


def _too_large(name: str, limit: str) -> MlatticeError:
    return MlatticeError(f"{name} has more than {limit}. {SPLIT_IT}")


def _without_options(text: str) -> str:
    for pattern, words in _WITHOUT_OPTIONS.items():
        text = re.sub(pattern, words, text)
    return text
