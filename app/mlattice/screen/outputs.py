"""Where `screen` writes: standard output, a file, or a folder of Parquet parts."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlattice.errors import MlatticeError
from mlattice.tables.excel import check_replaceable
from mlattice.tables.formats import FORMAT_BY_SUFFIX, Format, Writer
from mlattice.tables.parquet import write_parts
from mlattice.tables.writing import draft_of


def checked_format(source: str, output: Path | None, *, in_parts: bool) -> Format:
    """The output's format, once it is clear that writing it destroys nothing."""
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        written = output.stat() if output else os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
            raise MlatticeError("The output is the input file, which is never overwritten.")
    if output and Path(source).resolve() in output.resolve().parents:
        raise MlatticeError("The output is inside the input folder, which is never changed.")
    if in_parts:
        if output is None or (output.exists() and (output.is_file() or any(output.iterdir()))):
            raise MlatticeError("--scheduler writes a folder of Parquet: name a new one with -o.")
        return "parquet"
    if output is None:
        return "csv"
    form = FORMAT_BY_SUFFIX.get(output.suffix.lower())
    if output.is_dir() or form is None:
        raise MlatticeError(f"Cannot write {output}: name a .csv, .tsv, .xlsx or .parquet file.")
    if form == "xlsx":
        check_replaceable(output)
    return form


def to_stdout(writer: Writer, chunks: Iterable[bytes]) -> None:
    """Standard output cannot be taken back, so an unfinished table says so on its last line."""
    try:
        writer.write(chunks, sys.stdout.buffer)
    except BaseException:
        with suppress(OSError):
            sys.stdout.buffer.write(b"INCOMPLETE: mlattice screen was stopped before the end\r\n")
        raise


def to_path(writer: Writer, chunks: Iterable[Any], path: Path, *, in_parts: bool) -> None:
    """Write a file or folder, which appears only when it is whole; or a device or pipe."""
    try:
        if in_parts:
            with draft_of(path) as draft:
                write_parts(writer.encode([]), chunks, draft)
        elif path.exists() and not path.is_file():
            with path.open("wb") as stream:
                writer.write(chunks, stream)
        else:
            with draft_of(path) as draft, draft.open("wb") as stream:
                writer.write(chunks, stream)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from None
