"""Reads CSV, TSV, Excel, Parquet or a plain list, a row at a time."""

import csv
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

import chardet

from mlattice.errors import MlatticeError

Row = tuple[int, list[Any]]
"""A line number and its cells."""

_HEADER_WITHIN = 100  # lines
_WHOLE_LINE = "\x1f"
_SEPARATORS = (_WHOLE_LINE, ",", ";", "\t", "|")
_LOOKS_TABULAR = re.compile(r"\S.*[\t;|]\s*\S|^[^(]*([^0-9],\s*[^\s,]|[0-9],[^0-9,])")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE = 1 << 18
_MISSING = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"}


@dataclass
class Table:
    """An open table. `rows` skips empty rows, and each is at least as long as `header`."""

    header: list[str]
    columns: dict[str, int]
    """The position of each wanted column that is there."""
    rows: Iterator[Row]
    types: dict[int, Any] = field(default_factory=dict)
    """The Arrow type at each position, if the file has them."""


def column_key(name: Any) -> str:
    """A header without its case, spacing and bracketed unit: 'A (Å)' and 'a' are one column."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", normalize("NFKC", str(name)[:200])).lower()


def encoding_of(sample: bytes) -> str:
    """The encoding of a file that starts with `sample`. Plain ASCII may go on as UTF-8."""
    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    return "utf-8" if found in ("ascii", None) else str(found)


def is_blank(cell: Any) -> bool:
    """Whether a cell holds nothing."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_missing(cell: Any) -> bool:
    """Whether a cell is blank, or a program's mark for no value. Not for formulas: NaN is one."""
    return cell is None or str(cell).strip().lower() in _MISSING


@contextmanager
def open_table(
    path: str, keys: Collection[str], optional: Collection[str], *, or_list: bool = False
) -> Iterator[Table]:
    """The table at `path`, or on standard input for "-", whose header has one of `keys`.

    With `or_list`, a file of one value a line may leave out its header.
    """
    name = "standard input" if path == "-" else path
    with ExitStack() as stack:
        with _explained(name):
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            table = _open(stream, name, _Header(name, keys, optional, or_list), stack)
        table.rows = _guarded(table.rows, len(table.header), name)
        yield table


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise MlatticeError(f"Cannot read {name}: {reason}.") from None


def _guarded(rows: Iterable[Row], width: int, name: str) -> Iterator[Row]:
    with _explained(name):
        for line, cells in rows:
            if not all(map(is_blank, cells)):
                while len(cells) > width and is_blank(cells[-1]):
                    cells.pop()
                yield line, cells + [None] * (width - len(cells))


@dataclass(frozen=True)
class _Header:
    """Finds the header among a file's first rows, below any title."""

    name: str
    keys: Collection[str]
    optional: Collection[str]
    or_list: bool

    def score(self, cells: list[Any]) -> tuple[int, int, int]:
        """How many wanted columns, names and cells a row has; zeros if it has no key."""
        found = {column_key(cell) for cell in cells if isinstance(cell, str) and len(cell) < 50}
        if found.isdisjoint(map(column_key, self.keys)):
            return 0, 0, 0
        wanted = map(column_key, [*self.keys, *self.optional])
        return len(found.intersection(wanted)), len(found - {""}), len(cells)

    def table(self, rows: Iterator[Row]) -> Table:
        """The rows below the best header."""
        head = list(islice(rows, _HEADER_WITHIN))
        scores = [self.score(cells) for _, cells in head]
        if not head or not max(scores)[0]:
            return self._list(head, rows)
        place = scores.index(max(scores))
        header = ["" if cell is None else str(cell) for cell in head[place][1]]
        columns = {}
        for wanted in [*self.keys, *self.optional]:
            matches = [i for i, cell in enumerate(header) if column_key(cell) == column_key(wanted)]
            # Of "z" and "Z (measured)", the bare name is meant.
            matches = [i for i in matches if not re.search(r"[(\[]", header[i])] or matches
            if len(matches) > 1:
                raise MlatticeError(f"{self.name} has two '{wanted}' columns: rename one.")
            if matches:
                columns[wanted] = matches[0]
        return Table(header, columns, chain(head[place + 1 :], rows))

    def _list(self, head: list[Row], rest: Iterator[Row]) -> Table:
        key = next(iter(self.keys))
        filled = [[str(cell) for cell in cells if not is_blank(cell)] for _, cells in head]
        lines = ["\t".join(cells) for cells in filled if cells]
        if not lines:
            raise MlatticeError(f"{self.name} is empty.")
        tabular = [line for line in lines if _LOOKS_TABULAR.search(line[:500])]
        if not self.or_list or (tabular and 2 * len(tabular) >= len(lines)):
            raise MlatticeError(
                f"{self.name} has no '{key}' column: name one so in its header. "
                f"The table starts: {(tabular or lines)[0][:200]!r}"
            )
        rows = ((line, [c for c in cells if not is_blank(c)]) for line, cells in chain(head, rest))
        return Table([key], {key: 0}, rows)


def _open(stream: IO[bytes], name: str, header: _Header, stack: ExitStack) -> Table:
    sample = stream.read(_SAMPLE)
    if sample.startswith(b"\xd0\xcf\x11\xe0"):
        raise MlatticeError(f"{name} is an old or protected Excel file: save it as .xlsx or CSV.")
    if sample.startswith((b"\x1f\x8b", b"PAR1", b"PK\x03\x04")):
        stream = stream if stream.seekable() else io.BytesIO(sample + stream.read())
        stream.seek(0)
        if sample.startswith(b"\x1f\x8b"):
            return _open(stack.enter_context(gzip.open(stream)), name, header, stack)  # type: ignore[arg-type]
        if sample.startswith(b"PAR1"):
            return _parquet(stream, header)
        return _excel(stream, header, stack)
    if sample.startswith((b"%PDF", b"\x89PNG", b"\xff\xd8\xff")):
        raise MlatticeError(f"{name} is a document or picture, not a table.")
    text = io.TextIOWrapper(
        io.BufferedReader(_Rewound(sample, stream)),
        encoding_of(sample),
        errors="backslashreplace",
        newline="",
    )
    head = list(islice(text, _HEADER_WITHIN))

    def best_score(separator: str) -> tuple[int, ...]:
        return max((header.score(cells) for _, cells in _records(head, separator)), default=())

    return header.table(_records(chain(head, text), max(_SEPARATORS, key=best_score)))


class _Rewound(io.RawIOBase):
    """A stream with the bytes already taken from it put back, since a pipe cannot seek."""

    def __init__(self, taken: bytes, rest: IO[bytes]) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._taken.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """CSV records. A line with a stray quote stands alone, and does not swallow those after it."""
    source, again, number = iter(lines), deque[str](), 1
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            taken.append(line)
            yield line

    while True:
        try:
            reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)
            for cells in reader:
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield number, taken[0].rstrip("\r\n").split(separator)
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _parquet(stream: IO[bytes], header: _Header) -> Table:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
    schema = file.schema_arrow
    if not header.score(schema.names)[0]:
        raise MlatticeError(
            f"{header.name} has no '{next(iter(header.keys))}' column. "
            f"It has: {', '.join(schema.names)}."
        )
    table = header.table(iter([(0, schema.names)]))
    batches = (
        zip(*(column.to_pylist() for column in batch.columns), strict=True)
        for batch in file.iter_batches(2000, use_threads=False)
    )
    table.rows = enumerate(map(list, chain.from_iterable(batches)), 1)
    table.types = dict(enumerate(schema.types))
    return table


def _excel(stream: IO[bytes], header: _Header, stack: ExitStack) -> Table:
    """The first sheet that has the key column."""
    import openpyxl

    def load(*, values: bool) -> Any:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=values)
        stack.callback(book.close)
        return book

    def cells_of(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs write wrong ones
        return enumerate(map(list, sheet.iter_rows(values_only=True)), 1)

    def rows(sheet: Any) -> Iterator[Row]:
        """A spreadsheet formula gives its saved value or, if it has none, its text."""
        saved = None
        for line, cells in cells_of(sheet):
            if any(str(getattr(cell, "text", cell)).startswith("=") for cell in cells):
                saved = saved or cells_of(load(values=True)[sheet.title])
                values = next(row for number, row in saved if number == line)
                pairs = zip(cells, values, strict=True)
                yield line, [getattr(c, "text", c) if v is None else v for c, v in pairs]
            else:
                yield line, cells

    def has_key(sheet: Any) -> bool:
        return any(header.score(cells)[0] for _, cells in islice(cells_of(sheet), _HEADER_WITHIN))

    try:
        sheets = load(values=False).worksheets
    except (KeyError, OSError):
        raise MlatticeError(f"{header.name} is not an .xlsx workbook: save it as one.") from None
    return header.table(rows(next(filter(has_key, sheets), sheets[0])))
