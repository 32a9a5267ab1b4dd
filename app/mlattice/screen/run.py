"""One run of `mlattice screen`, from the input's first row to the summary."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from joblib import cpu_count
from tqdm import tqdm

from mlattice.cli.running import say
from mlattice.errors import MlatticeError
from mlattice.model import store
from mlattice.model.versions import find_version
from mlattice.screen import outputs
from mlattice.screen.chunks import REQUEST_COLUMNS, Job
from mlattice.screen.workers import on_cluster, on_this_machine
from mlattice.tables.reading import open_table
from mlattice.tables.writing import draft_of

_LOCAL_CHUNK, _CLUSTER_CHUNK = 1000, 20_000
_FORMS = {".csv": "csv", ".txt": "csv", "": "csv", ".tsv": "tsv", ".xlsx": "xlsx"}
_FORMS |= {".parquet": "parquet", ".pq": "parquet"}


def screen(
    source: str,
    output: Path | None,
    *,
    models: Path | None,
    confidence: float,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Screen the table at `source` ("-" for standard input) into `output`."""
    started = time.perf_counter()
    if output and str(output) in ("-", "/dev/stdout"):
        output = None
    form = _check_output(source, output, on_cluster=bool(scheduler))
    # The version is settled here, so that one added during the run cannot answer part of it.
    models = find_version(models).resolve() if models else None
    checksums = tuple(store.read_manifest(models)["files"].values())
    n_rows = n_refused = 0
    with open_table(source, ["formula"], REQUEST_COLUMNS, or_list=True) as table:
        job = Job(table.header, table.columns, table.types, form, models, checksums, confidence)
        size = _CLUSTER_CHUNK if scheduler else _LOCAL_CHUNK
        chunks = iter(lambda: [cells for _, cells in islice(table.rows, size)], [])
        results = (
            on_cluster(job, chunks, scheduler)
            if scheduler
            else on_this_machine(job, chunks, workers or cpu_count())
        )

        def contents() -> Iterator[Any]:
            nonlocal n_rows, n_refused
            with tqdm(unit=" rows", disable=None, leave=False, delay=1) as bar:
                for result in results:
                    n_rows, n_refused = n_rows + result.n_rows, n_refused + result.n_refused
                    bar.update(result.n_rows)
                    yield result.content

        with closing(results):
            if output is None:
                outputs.to_stdout(job, contents())
            elif output.exists() and not (output.is_file() or output.is_dir()):  # a device or pipe
                outputs.to_file(job, contents(), output)
            else:
                with draft_of(output) as draft:
                    (outputs.to_parts if scheduler else outputs.to_file)(job, contents(), draft)
    hint = f" (see the {job.names[-1]} column)" if n_refused else ""
    say(
        f"{n_rows:,} rows in {time.perf_counter() - started:.1f} s: "
        f"{n_rows - n_refused:,} predicted, {n_refused:,} refused{hint}."
    )


def _check_output(source: str, output: Path | None, *, on_cluster: bool) -> str:
    """The output's format, once it is clear that writing it destroys nothing."""
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        written = output.stat() if output else os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
            raise MlatticeError("The output is the input file, which is never overwritten.")
    if on_cluster:
        if output is None or (output.exists() and (output.is_file() or any(output.iterdir()))):
            raise MlatticeError("--scheduler writes a folder of Parquet: name a new one with -o.")
        return "parquet"
    if output is None:
        return "csv"
    if output.is_dir() or output.suffix.lower() not in _FORMS:
        raise MlatticeError(f"Cannot write {output}: name a .csv, .tsv, .xlsx or .parquet file.")
    return _FORMS[output.suffix.lower()]
