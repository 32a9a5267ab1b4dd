"""Reads CSV, TSV or a list of one formula a line."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from mlattice.tables.header import HEADER_WITHIN, Wanted
from mlattice.tables.table import Row, Table, filled

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 10_000_000  # characters
_ENDS_A_FORMULA = re.compile(r"[;\t|]")
# A comma that cannot part two cells: (Mg,Fe)O, TiC0,95 or Li1,2Mn2O4, but not TiO2,136.
_INNER_COMMA = re.compile(
    r"[^,]*(\([^,()]*,[^()]*\)|(?<![0-9.])0,[0-9]|[0-9],[0-9]+[A-Z()\[\]·])(.*)"
)


def read_text(lines: Iterator[str], wanted: Wanted) -> Table:
    """The table whose separator is the one that parts its header."""
    csv.field_size_limit(_LONGEST_CELL)
    head = list(islice(lines, HEADER_WITHIN))
    readings: dict[int, tuple[tuple[bool, int], list[str], str]] = {}
    for separator in _SEPARATORS:
        for line, cells in _records(head, separator):
            rank = wanted.is_header(cells), len(cells)
            if line not in readings or rank > readings[line][0]:
                readings[line] = rank, cells, separator
    header = wanted.header_in((line, readings[line][1]) for line in sorted(readings))
    if header is None or len(header[1]) == 1:
        records = _records(chain(head, lines), ",")
        return wanted.table((line, _list_item(cells)) for line, cells in records)
    start = header[0]
    return wanted.table(_records(chain(head[start - 1 :], lines), readings[start][2], start))


def _list_item(cells: list[str]) -> list[str]:
    """A line of a one-column file: one cell, unless something stands beside the formula."""
    if len(cells) > 1:
        line = ",".join(filled(cells))
        inner = _INNER_COMMA.fullmatch(line[:1000])
        if inner and not re.search(r"(?<![0-9]),|,(?![0-9])", inner[2]):
            cells = [line]
    elif not cells or not _ENDS_A_FORMULA.search(cells[0]):
        return cells
    return filled([part for cell in cells for part in _ENDS_A_FORMULA.split(cell)])


def _records(lines: Iterable[str], separator: str, line: int = 1) -> Iterator[Row]:
    """CSV records from `line` on. A stray quote or ditto mark never swallows the lines below."""
    source, width = iter(lines), 0
    taken: list[str] = []

    def feed(again: list[str]) -> Iterator[str]:
        for text in chain(again, source):
            taken.append(text)
            yield text

    again: list[str] = []
    while True:
        try:
            for cells in _reader(feed(again), separator):
                width = width or len(cells)
                is_odd = len(taken) > 1 or len(cells) < width
                if is_odd and _has_dittos(taken, separator, width):
                    yield from enumerate((_split(text, separator) for text in taken), line)
                else:
                    yield line, cells
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise ValueError(
                    f"line {line} starts a cell of over {_LONGEST_CELL:,} characters, "
                    "or a quote that is never closed"
                ) from None
            # The quote that broke this record may open a good one, so its line is read again.
            again = [taken.pop()] if len(taken) > 1 else []
            yield from enumerate((_alone(text, separator) for text in taken), line)
            line += len(taken)
            taken.clear()


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)


def _split(text: str, separator: str) -> list[str]:
    return [cell.lstrip(" ") for cell in text.rstrip("\r\n").split(separator)]


def _alone(text: str, separator: str) -> list[str]:
    """One line's cells. If its quotes do not pair up, they are plain text."""
    try:
        return next(_reader([text], separator))
    except csv.Error:
        return _split(text, separator)


def _has_dittos(record: list[str], separator: str, width: int) -> bool:
    """Whether the quotes that open and close a record are each a cell of their own."""
    first, last = _split(record[0], separator), _split(record[-1], separator)
    if len(record) == 1:
        return first.count('"') > 1 and len(first) == width
    # A quoted cell that starts and ends with a line break has its last quote at a line's start.
    return '"' in first and '"' in last and (last[0] != '"' or len(first) == len(last) == width > 1)
