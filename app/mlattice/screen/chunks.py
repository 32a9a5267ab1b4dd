"""The work on one chunk of rows. Local workers and a Dask cluster run this same function."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.screen.columns import ADDED, output_header, output_row, request_of
from mlattice.tables.formats import Format, Writer
from mlattice.tables.table import Table


class Screened(NamedTuple):
    """A chunk's result, encoded for its `Writer`."""

    content: Any
    n_rows: int
    n_refused: int


@dataclass(frozen=True)
class Screener:
    """Turns one table's rows into the output's."""

    width: int
    columns: dict[str, int]
    defaults: dict[str, Any]
    """Request fields for every row that does not give its own."""
    writer: Writer

    @classmethod
    def of(cls, table: Table, form: Format, defaults: dict[str, Any]) -> Self:
        """The screener that writes `table` in the format `form`."""
        width = len(table.header)
        types = [*map(table.types.get, range(width)), *(column.kind for column in ADDED)]
        return cls(width, table.columns, defaults, Writer(form, output_header(table.header), types))

    def request(self, cells: list[Any]) -> dict[str, Any]:
        """What a row asks."""
        return self.defaults | request_of(cells, self.columns)

    def lines(self, predictor: Predictor, rows: list[list[Any]]) -> list[list[Any]]:
        """Each row, followed by its prediction."""
        pairs = zip(rows, predictor.predict_many(map(self.request, rows)), strict=True)
        return [output_row(cells, self.width, reply) for cells, reply in pairs]

    def screen(self, predictor: Predictor, rows: list[list[Any]]) -> Screened:
        """Predict each row, and encode the result."""
        lines = self.lines(predictor, rows)
        n_refused = sum(line[-1] is not None for line in lines)
        return Screened(self.writer.encode(lines), len(lines), n_refused)


@dataclass(frozen=True)
class Job:
    """All that a worker must know besides the rows."""

    screener: Screener
    models: Path | None
    checksums: tuple[str, ...]


@lru_cache(1)
def predictor_for(models: Path | None, checksums: tuple[str, ...]) -> Predictor:
    """This process's predictor, which must have the model that the run started with."""
    predictor = Predictor.load(models)
    if tuple(predictor.model.manifest["files"].values()) != checksums:
        raise MlatticeError("A worker has another model than this machine: give all the same one.")
    return predictor


def screen_chunk(job: Job, rows: list[list[Any]]) -> Screened:
    """Screen rows with this process's predictor."""
    return job.screener.screen(predictor_for(job.models, job.checksums), rows)
