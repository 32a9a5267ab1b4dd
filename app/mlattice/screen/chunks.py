"""The work on one chunk of rows. Local workers and a Dask cluster run this same function."""

from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from mlattice import Predictor
from mlattice.crystal.systems import MEASURES, PARAMETERS
from mlattice.errors import MlatticeError
from mlattice.tables.reading import column_key, is_missing
from mlattice.tables.writing import delimited, inert

REQUEST_COLUMNS = ("crystal_system", "space_group", "z")

ADDED: dict[str, type] = {
    "cell_formula": str,
    "z": int,
    "crystal_system": str,
    "probability": float,
    **dict.fromkeys(PARAMETERS, float),
    **dict.fromkeys(("volume", "volume_per_atom", "density"), float),
    **{f"{name}_{end}": float for name in MEASURES for end in ("low", "high")},
    **dict.fromkeys(("inferred", "model_version", "warnings", "error"), str),
}
"""The columns that follow the user's, with their types."""

_leading = itemgetter(*list(ADDED)[:10])


@dataclass(frozen=True)
class Job:
    """All that a worker must know besides the rows."""

    header: list[str]
    columns: dict[str, int]
    types: dict[int, Any]
    form: str
    """The output's format: csv, tsv, xlsx or parquet."""
    models: Path | None
    checksums: tuple[str, ...]
    confidence: float

    @property
    def names(self) -> list[str]:
        """The output's header. An added column gives way to a user's column of the same name."""
        taken = set(map(column_key, self.header))
        names = list(self.header)
        for name in ADDED:
            free = name
            while column_key(free) in taken:
                free = f"predicted_{free}"
            names.append(free)
        return names


class Screened(NamedTuple):
    """A chunk's result: bytes for CSV and TSV, an Arrow table for Parquet, or rows for Excel."""

    content: Any
    n_rows: int
    n_refused: int


@lru_cache(1)
def predictor_for(models: Path | None, checksums: tuple[str, ...]) -> Predictor:
    """This process's predictor, which must have the model that the run started with."""
    predictor = Predictor.load(models)
    if tuple(predictor.model.manifest["files"].values()) != checksums:
        raise MlatticeError("A worker has another model than this machine: give all the same one.")
    return predictor


def screen_chunk(job: Job, rows: list[list[Any]]) -> Screened:
    """Predict each row, and encode the result."""
    width = len(job.header)
    optional = [(name, job.columns[name]) for name in REQUEST_COLUMNS if name in job.columns]
    requests = []
    for cells in rows:
        text = cells[job.columns["formula"]]
        request = {"formula": "" if text is None else str(text), "confidence": job.confidence}
        for name, place in optional:
            if not is_missing(cells[place]):
                request[name] = str(cells[place]).replace(",", ".")
        requests.append(request)

    is_text = job.form in ("csv", "tsv")
    results: list[Any] = predictor_for(job.models, job.checksums).predict_many(requests)
    lines, n_refused = [], 0
    for cells, result in zip(rows, results, strict=True):
        error = result.get("error")
        if len(cells) > width:
            error = (
                "The row has more cells than the header: quote any text that holds the "
                f"separator. The extra cells are: {', '.join(map(str, cells[width:]))}"
            )
        own = list(map(inert, cells[:width])) if is_text else cells[:width]
        n_refused += error is not None
        lines.append(own + (_refused(inert(error)) if error else _answered(result)))
    if is_text:
        return Screened(delimited(lines, separator_of(job.form)), len(rows), n_refused)
    return Screened(as_arrow(job, lines) if job.form == "parquet" else lines, len(rows), n_refused)


def separator_of(form: str) -> str:
    """What stands between the cells of a text format."""
    return "\t" if form == "tsv" else ","


def _refused(error: str) -> list[Any]:
    return [None] * (len(ADDED) - 1) + [error]


def _answered(result: dict[str, Any]) -> list[Any]:
    cells = [*_leading(result)]
    cells += (round(result[name], 4) for name in ("volume", "volume_per_atom", "density"))
    for bounds in result["intervals"].values():
        cells += bounds
    warnings = " ".join(result["warnings"]) or None
    return [*cells, " ".join(result["inferred"]), inert(result["model_version"]), warnings, None]


def as_arrow(job: Job, lines: list[list[Any]]) -> Any:
    """An Arrow table whose schema is the same for every chunk."""
    import pyarrow as pa

    width = len(job.header)
    kinds = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    columns = list(zip(*lines, strict=True)) or [()] * (width + len(ADDED))
    arrays = [
        pa.array(column, job.types[place])
        if job.types
        else pa.array([None if cell is None else str(cell) for cell in column], pa.string())
        for place, column in enumerate(columns[:width])
    ]
    arrays += map(pa.array, columns[width:], map(kinds.get, ADDED.values()))
    names: list[str] = []
    for place, name in enumerate(job.names, 1):  # Parquet's readers refuse a repeated name
        names.append(f"{name or 'column'}_{place}" if name in names or not name else name)
    return pa.table(arrays, names)
