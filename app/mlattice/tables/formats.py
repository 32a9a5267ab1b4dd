"""Writes a table as CSV, TSV, Excel or Parquet, a chunk of rows at a time."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, Literal

from mlattice.tables import parquet
from mlattice.tables.excel import write_excel
from mlattice.tables.writing import delimited, inert

Format = Literal["csv", "tsv", "xlsx", "parquet"]
FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".csv", ".txt", ""), "csv"),
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    **dict.fromkeys(parquet.SUFFIXES, "parquet"),
}


@dataclass(frozen=True)
class Writer:
    """Any process may `encode` chunks of rows, and one then calls `write` with them all."""

    form: Format
    header: Sequence[str]
    types: Sequence[Any]
    """Each column's: Arrow's, or str, int, float or bool; or None if its cells vary."""

    def encode(self, rows: Sequence[Sequence[Any]]) -> Any:
        """Bytes for CSV and TSV, an Arrow table for Parquet, or the rows themselves for Excel."""
        if self.form == "xlsx":
            return rows
        if self.form == "parquet":
            return parquet.as_arrow(self.header, self.types, rows)
        places = [place for place, kind in enumerate(self.types) if kind not in (int, float)]
        lines = list(map(list, rows))
        for cells in lines:
            for place in places:
                cells[place] = inert(cells[place])
        return self._delimited(lines)

    def write(self, chunks: Iterable[Any], stream: IO[bytes]) -> None:
        """Write the header, then the encoded chunks."""
        if self.form == "xlsx":
            write_excel(chain([self.header], chain.from_iterable(chunks)), stream)
        elif self.form == "parquet":
            parquet.write_parquet(self.encode([]), chunks, stream)
        else:
            stream.write(self._delimited([list(map(inert, self.header))]))
            stream.writelines(chunks)

    def to_bytes(self, rows: Sequence[Sequence[Any]]) -> bytes:
        """A whole file of these rows."""
        stream = io.BytesIO()
        self.write([self.encode(rows)], stream)
        return stream.getvalue()

    def _delimited(self, rows: list[list[Any]]) -> bytes:
        return delimited(rows, "\t" if self.form == "tsv" else ",")
