"""One run of `mlattice screen`, from the input's first row to the summary."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from joblib import cpu_count
from tqdm import tqdm

from mlattice.model import archives
from mlattice.model.versions import find_version
from mlattice.screen import outputs
from mlattice.screen.chunks import Job, Screened, Screener
from mlattice.screen.inputs import open_requests
from mlattice.screen.workers import on_cluster, on_this_machine
from mlattice.tables.table import Choices

_LOCAL_CHUNK, _CLUSTER_CHUNK = 1000, 20_000


@dataclass
class _Tally:
    n_rows: int = 0
    n_refused: int = 0

    def contents(self, results: Iterable[Screened]) -> Iterator[Any]:
        """Each chunk's content, counted as it passes."""
        with tqdm(unit=" rows", disable=None, leave=False, delay=1) as bar:
            for result in results:
                self.n_rows += result.n_rows
                self.n_refused += result.n_refused
                bar.update(result.n_rows)
                yield result.content


def screen(
    source: str,
    output: Path | None,
    *,
    choices: Choices,
    defaults: dict[str, Any],
    models: Path | None,
    workers: int | None,
    scheduler: str | None,
) -> str:
    """Screen the table at `source` ("-" for standard input) into `output`; return the summary.

    `defaults` holds the request fields for every row that does not give its own.
    """
    started = time.perf_counter()
    if output and str(output) in ("-", "/dev/stdout"):
        output = None
    form = outputs.checked_format(source, output, in_parts=bool(scheduler))
    # The version is settled here, so that one added during the run cannot answer part of it.
    models = find_version(models).resolve() if models else None
    checksums = tuple(archives.read_manifest(models)["files"].values())
    tally = _Tally()
    with open_requests(source, choices) as table:
        job = Job(Screener.of(table, form, defaults), models, checksums)
        writer = job.screener.writer
        size = _CLUSTER_CHUNK if scheduler else _LOCAL_CHUNK
        chunks = iter(lambda: [cells for _, cells in islice(table.rows, size)], [])
        results = (
            on_cluster(job, chunks, scheduler)
            if scheduler
            else on_this_machine(job, chunks, workers or cpu_count())
        )
        with closing(results):
            if output is None:
                outputs.to_stdout(writer, tally.contents(results))
            else:
                outputs.to_path(writer, tally.contents(results), output, in_parts=bool(scheduler))
    hint = f" (see the {writer.header[-1]} column)" if tally.n_refused else ""
    return (
        f"{table.describe()}\n{tally.n_rows:,} rows in {time.perf_counter() - started:.1f} s: "
        f"{tally.n_rows - tally.n_refused:,} predicted, {tally.n_refused:,} refused{hint}."
    )
