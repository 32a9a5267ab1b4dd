"""Opens CSV, TSV, Excel, Parquet or a plain list, to be read a row at a time."""

import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from mlattice.errors import MlatticeError
from mlattice.tables.decoding import Lines
from mlattice.tables.excel import read_excel
from mlattice.tables.header import Wanted
from mlattice.tables.parquet import parts_in, read_parquet
from mlattice.tables.table import Choices, Row, Table, is_blank
from mlattice.tables.text import read_text

GZIP, PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"}


def is_missing(cell: Any) -> bool:
    """Whether a cell is blank, or a program's mark for no value. Not for formulas: NaN is one."""
    return cell is None or str(cell).strip().lower() in _MISSING


@contextmanager
def open_table(
    path: str,
    keys: Collection[str],
    optional: Collection[str],
    choices: Choices | None = None,
    *,
    or_list: bool = False,
    content: bytes | None = None,
) -> Iterator[Table]:
    """The table at `path`, or on standard input for "-", whose header has one of `keys`.

    With `or_list`, a file of one value a line may leave out its header. With `content`, such as
    an upload, those bytes are read, and `path` only names them in messages.
    """
    choices = choices or Choices()
    name = "standard input" if path == "-" else path
    wanted = Wanted(name, keys, optional, choices.columns, or_list)
    with ExitStack() as stack:
        with _explained(name):
            if content is not None:
                table = _open(io.BytesIO(content), wanted, choices, stack)
            elif path == "-":
                table = _open(sys.stdin.buffer, wanted, choices, stack)
            elif Path(path).is_dir():
                table = read_parquet(parts_in(Path(path)), wanted)
            else:
                table = _open(stack.enter_context(Path(path).open("rb")), wanted, choices, stack)
        table.origin.insert(0, name)
        table.rows = _evened(table.rows, len(table.header), name)
        yield table


def _open(stream: IO[bytes], wanted: Wanted, choices: Choices, stack: ExitStack) -> Table:
    """A file's first bytes tell its format, whatever it is called."""
    start = stream.read(4)
    if start.startswith(_OLD_EXCEL):
        raise MlatticeError(
            f"{wanted.name} is an old or protected Excel file: save it as .xlsx or CSV."
        )
    if start.startswith((b"%PDF", b"\x89PNG", b"\xff\xd8\xff")):
        raise MlatticeError(f"{wanted.name} is a document or picture, not a table.")
    if not start.startswith((GZIP, PARQUET, _ZIP)):
        lines = Lines(start, stream, wanted.name, choices.encoding)
        table = read_text(iter(lines), wanted)
        table.lines = lines
        return table
    stream = stream if stream.seekable() else io.BytesIO(start + stream.read())
    stream.seek(0)
    if start.startswith(PARQUET):
        return read_parquet([stream], wanted)
    if start.startswith(_ZIP):
        return read_excel(stream, wanted, choices.sheet, stack)
    return _open(cast("IO[bytes]", stack.enter_context(gzip.open(stream))), wanted, choices, stack)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise MlatticeError(f"Cannot read {name}: {reason}.") from None


def _evened(rows: Iterable[Row], width: int, name: str) -> Iterator[Row]:
    """The rows that hold something, filled out to `width`."""
    with _explained(name):
        for line, cells in rows:
            if not all(map(is_blank, cells)):
                while len(cells) > width and is_blank(cells[-1]):
                    cells.pop()
                yield line, cells + [None] * (width - len(cells))
