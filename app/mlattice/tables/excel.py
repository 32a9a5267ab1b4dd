"""Reads and writes .xlsx workbooks."""

import math
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

from mlattice.errors import MlatticeError
from mlattice.tables.header import HEADER_WITHIN, Wanted
from mlattice.tables.table import Row, Table, filled

_OUR_SHEET = "cells"
_MOST_ROWS, _LONGEST_CELL = 1_048_576, 32_767
_EXACT_BELOW = 10**15  # Excel keeps 15 digits
_TIME_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def _load(stream: IO[bytes], *, saved_values: bool = False) -> Any:
    import openpyxl

    return openpyxl.load_workbook(stream, read_only=True, data_only=saved_values)


def read_excel(stream: IO[bytes], wanted: Wanted, chosen: str | None, stack: ExitStack) -> Table:
    """The sheet named `chosen`, or else the first visible one that has a header."""
    try:
        sheets = stack.enter_context(closing(_load(stream))).worksheets
    except KeyError, OSError:
        raise MlatticeError(f"{wanted.name} is not an .xlsx workbook: save it as one.") from None

    def rows(sheet: Any) -> Iterator[Row]:
        """A spreadsheet formula gives its saved value or, if it has none, its text."""
        saved = None
        for line, cells in _cells(sheet):
            if any(cell.data_type == "f" for cell in cells):
                if saved is None:
                    book = stack.enter_context(closing(_load(stream, saved_values=True)))
                    saved = _cells(book[sheet.title])
                values = next(row for number, row in saved if number == line)
                pairs = zip(cells, values, strict=True)
                # A formula that gave "" is saved as a string with no value.
                cells = [c if v.value is None and v.data_type != "str" else v for c, v in pairs]
            yield line, list(map(_value, cells))

    if chosen is None:
        heads = {sheet: list(islice(rows(sheet), HEADER_WITHIN)) for sheet in sheets}
        sheet, others = _first_sheet(heads, wanted)
    else:
        sheet, others = _sheet_named(chosen, sheets, wanted.name), []
    table = wanted.table(rows(sheet))
    table.origin.insert(0, f"sheet {sheet.title!r}")
    table.unread_sheets = others
    return table


def _sheet_named(title: str, sheets: list[Any], name: str) -> Any:
    for sheet in sheets:
        if sheet.title.strip().casefold() == title.strip().casefold():
            return sheet
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    raise MlatticeError(f"{name} has no sheet {title!r}. It has: {titles}.")


def _first_sheet(heads: dict[Any, list[Row]], wanted: Wanted) -> tuple[Any, list[str]]:
    """The sheet to read, and the titles of the others that are like it."""
    tables = [sheet for sheet, head in heads.items() if wanted.header_in(head)]
    used = [sheet for sheet, head in heads.items() if any(filled(cells) for _, cells in head)]
    if not used:
        raise MlatticeError(f"{wanted.name} is empty.")
    alike = tables or used
    first = next((sheet for sheet in alike if sheet.sheet_state == "visible"), None)
    if first is None:
        raise MlatticeError(
            f"{wanted.name} has its table on the hidden sheet {alike[0].title!r}: "
            "name the sheet to read with --sheet."
        )
    return first, [sheet.title for sheet in alike if sheet is not first]


def _cells(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write wrong ones
    return enumerate(sheet.iter_rows(), 1)


def _value(cell: Any) -> Any:
    """A cell's value. An id that its format pads with zeros, such as 00007, is text."""
    value = cell.value
    if type(value) is int and value >= 0 and (padding := _padding(cell.number_format)):
        prefix, digits = padding
        return f"{prefix}{value:0{digits}}"
    return getattr(value, "text", value) if cell.data_type == "f" else value


@lru_cache(256)
def _padding(number_format: str) -> tuple[str, int] | None:
    """The prefix and width of a format such as 00000 or "S-"000."""
    found = re.fullmatch(r'((?:"[^"]*"|\\.)*)(00+)', number_format)
    return (re.sub(r'["\\]', "", found[1]), len(found[2])) if found else None


def check_replaceable(path: Path) -> None:
    """Refuse to write over a workbook that has sheets of the user's."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return
    try:
        with path.open("rb") as stream, closing(_load(stream)) as book:
            others = [title for title in book.sheetnames if title != _OUR_SHEET]
    except KeyError, ValueError, SyntaxError, zipfile.BadZipFile:
        raise MlatticeError(f"{path} exists and cannot be read: name a new file.") from None
    if others:
        raise MlatticeError(
            f"{path} has other sheets, which would be lost: {', '.join(map(repr, others))}. "
            "Name a new file."
        )


def write_excel(rows: Iterable[Sequence[Any]], stream: IO[bytes]) -> None:
    """Write one sheet, in which text is never a formula and no id is rounded."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = dict.fromkeys(("constant_memory", "remove_timezone", "use_zip64"), True)
        book = Workbook(stream, {**options, "tmpdir": scratch})
        sheet = book.add_worksheet(_OUR_SHEET)
        formats = {kind: book.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        for row, cells in enumerate(rows):
            _write_row(sheet, row, cells, formats)
        try:
            book.close()
        except FileCreateError as error:  # it wraps the OSError
            raise error.args[0] from None


def _write_row(sheet: Any, row: int, cells: Sequence[Any], formats: dict[type, Any]) -> None:
    if row == _MOST_ROWS:
        raise MlatticeError(f"Excel holds {_MOST_ROWS:,} rows: write .csv or .parquet.")
    for column, cell in enumerate(cells):
        kind = type(cell)
        if (kind is float and math.isfinite(cell)) or (kind is int and abs(cell) < _EXACT_BELOW):
            failed = sheet.write_number(row, column, cell)
        elif cell is None or (kind is float and math.isnan(cell)):
            continue
        elif kind is bool or kind in formats:
            failed = sheet.write(row, column, cell, formats.get(kind))
        elif (text := str(cell)).startswith("<r>"):  # XlsxWriter would take it for its own markup
            failed = sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            failed = sheet.write_string(row, column, text)
        if failed:
            raise MlatticeError(
                f"Row {row + 1} has a cell of over {_LONGEST_CELL:,} characters, or more "
                "columns than Excel holds: write .csv or .parquet."
            )
