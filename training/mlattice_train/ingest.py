"""`mlattice-train ingest`: folders and archives of CIF and POSCAR files to a training table."""

from collections.abc import Sequence
from pathlib import Path

from mlattice.errors import MlatticeError
from mlattice_train.report import Report
from mlattice_train.structures.reading import read_structures
from mlattice_train.tables.output import check_output, write_table


def ingest(
    paths: Sequence[Path],
    output: Path,
    report: Report,
    *,
    target: str | None = None,
    force: bool = False,
) -> None:
    """Write a row for each structure under `paths`. An unreadable file goes to `report`."""
    check_output(output, force=force)
    rows = read_structures(paths, report, target=target, with_paper_cell=True)
    if not rows:
        raise MlatticeError("No structure could be read, so no table was written.")
    write_table(rows, output)
    report(f"Wrote {len(rows):,} cells to {output}.")
