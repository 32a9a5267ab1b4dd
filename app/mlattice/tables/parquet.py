"""Reads and writes Parquet, as one file or a folder of parts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from mlattice.errors import MlatticeError
from mlattice.tables.header import Wanted
from mlattice.tables.table import Table

SUFFIXES = (".parquet", ".pq")
_ROWS_READ, _ROW_GROUP = 2000, 20_000


def parts_in(folder: Path) -> list[Path]:
    """A folder's Parquet files in order: part-2 comes before part-10."""
    parts = [path for path in folder.glob("[!._]*") if path.suffix.lower() in SUFFIXES]
    if not parts or any(path.is_dir() for path in folder.glob("[!._]*")):
        raise MlatticeError(f"{folder} is a folder, and not one of Parquet files: name a file.")
    return sorted(parts, key=lambda path: re.sub("[0-9]+", lambda n: n[0].zfill(20), path.name))


def read_parquet(parts: Sequence[Path | IO[bytes]], wanted: Wanted) -> Table:
    """The rows of all the parts, which must have the same columns."""
    import pyarrow.parquet as pq

    schema = pq.read_schema(parts[0])
    if not wanted.is_header(schema.names):
        raise wanted.no_header(schema.names)
    for part in parts[1:]:
        if not pq.read_schema(part).equals(schema):
            raise MlatticeError(f"{part} has other columns or types than {parts[0]}.")

    def rows() -> Iterator[list[Any]]:
        for part in parts:
            with pq.ParquetFile(part, pre_buffer=False, buffer_size=1 << 20) as file:
                for batch in file.iter_batches(_ROWS_READ, use_threads=False):
                    columns = (column.to_pylist() for column in batch.columns)
                    yield from map(list, zip(*columns, strict=True))

    types = dict(enumerate(schema.types))
    return Table(schema.names, wanted.columns(schema.names), enumerate(rows(), 1), types)


def as_arrow(names: Sequence[str], types: Sequence[Any], rows: Sequence[Sequence[Any]]) -> Any:
    """An Arrow table. A type is Arrow's, or str, int, float or bool; None makes any cell text."""
    import pyarrow as pa

    kinds = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    arrays = [
        pa.array([None if cell is None else str(cell) for cell in column], pa.string())
        if kind is None
        else pa.array(column, kinds.get(kind, kind))
        for column, kind in zip(columns, types, strict=True)
    ]
    distinct: list[str] = []
    for place, name in enumerate(names, 1):  # Parquet's readers refuse a repeated name
        distinct.append(f"{name or 'column'}_{place}" if name in distinct or not name else name)
    return pa.table(arrays, distinct)


def write_parquet(empty: Any, tables: Iterable[Any], stream: IO[bytes]) -> None:
    """Write Arrow tables that have the columns of `empty` as one file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    group = [empty]
    with pq.ParquetWriter(stream, empty.schema) as writer:
        for table in tables:
            if sum(map(len, group)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(group))
                group = []
            group.append(table)
        writer.write_table(pa.concat_tables(group))


def write_parts(empty: Any, tables: Iterable[Any], folder: Path) -> None:
    """Write a file for each Arrow table into a new folder. Their names sort in the rows' order."""
    import pyarrow.parquet as pq

    folder.mkdir()
    pq.write_table(empty, folder / f"part-{0:08}.parquet")  # stays if there are no rows
    for index, table in enumerate(tables):
        pq.write_table(table, folder / f"part-{index:08}.parquet")
