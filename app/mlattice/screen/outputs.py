"""Writes screened chunks as CSV, TSV, Excel, Parquet or a folder of Parquet parts."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import IO, Any

from mlattice.errors import MlatticeError
from mlattice.screen.chunks import Job, as_arrow, separator_of
from mlattice.tables.writing import delimited, inert

_EXCEL_ROWS, _EXCEL_CELL = 1_048_576, 32_767
_ROW_GROUP = 20_000


def to_stdout(job: Job, contents: Iterable[bytes]) -> None:
    """Standard output cannot be taken back, so an unfinished table says so on its last line."""
    try:
        _to_text(job, contents, sys.stdout.buffer)
    except BaseException:
        with suppress(OSError):
            sys.stdout.buffer.write(b"INCOMPLETE: mlattice screen was stopped before the end\r\n")
        raise


def to_file(job: Job, contents: Iterable[Any], path: Path) -> None:
    """Write one file in the job's format."""
    writer = {"xlsx": _to_excel, "parquet": _to_parquet}.get(job.form, _to_text)
    with path.open("wb") as stream:
        writer(job, contents, stream)


def to_parts(job: Job, tables: Iterable[Any], folder: Path) -> None:
    """Write a Parquet file for each chunk. Their names sort in the rows' order."""
    import pyarrow.parquet as pq

    folder.mkdir()
    pq.write_table(as_arrow(job, []), folder / f"part-{0:08}.parquet")  # stays if there are no rows
    for index, table in enumerate(tables):
        pq.write_table(table, folder / f"part-{index:08}.parquet")


def _to_text(job: Job, contents: Iterable[bytes], stream: IO[bytes]) -> None:
    stream.write(delimited([list(map(inert, job.names))], separator_of(job.form)))
    stream.writelines(contents)


def _to_parquet(job: Job, tables: Iterable[Any], stream: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    group = [as_arrow(job, [])]
    with pq.ParquetWriter(stream, group[0].schema) as writer:
        for table in tables:
            if sum(map(len, group)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(group))
                group = []
            group.append(table)
        writer.write_table(pa.concat_tables(group))


def _to_excel(job: Job, contents: Iterable[list[list[Any]]], stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "use_zip64": True,
    }
    with Workbook(stream, options) as book:
        sheet = book.add_worksheet("cells")
        formats = {
            datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            time: book.add_format({"num_format": "hh:mm:ss"}),
            timedelta: book.add_format({"num_format": "[h]:mm:ss"}),
        }
        for row, cells in enumerate(chain([job.names], chain.from_iterable(contents))):
            if row == _EXCEL_ROWS:
                raise MlatticeError(f"Excel holds {_EXCEL_ROWS:,} rows: write .csv or .parquet.")
            for column, cell in enumerate(cells):
                kind = type(cell)
                if kind is float or kind is int:
                    sheet.write_number(row, column, cell)
                elif kind is bool or kind in formats:
                    sheet.write(row, column, cell, formats.get(kind))
                elif cell is not None and sheet.write_string(
                    row, column, str(cell)
                ):  # never a formula
                    raise MlatticeError(
                        f"Row {row + 1} has a cell of over {_EXCEL_CELL:,} characters, or more "
                        "columns than Excel holds: write .csv or .parquet."
                    )
