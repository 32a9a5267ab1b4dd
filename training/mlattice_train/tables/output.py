"""The table that `ingest` and `download` write."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlattice.crystal.systems import PARAMETERS
from mlattice.errors import MlatticeError
from mlattice.tables.writing import delimited, draft_of, inert
from mlattice_train.tables.rows import PAPER_PARAMETERS

# `void` and `split` stay empty: `fit` finds void cells, and splits all of its tables alike.
COLUMNS = (
    *("material_id", "cell_formula", "space_group", "crystal_system"),
    *PARAMETERS,
    *PAPER_PARAMETERS,
    *("e_hull", "void", "split", "target", "observed", "standard_axes", "sites"),
)


def check_output(path: Path, *, force: bool) -> None:
    """Refuse a table that could not be written, or would replace another, before any work."""
    if not path.name.lower().endswith((".csv", ".csv.gz")) or not path.resolve().parent.is_dir():
        raise MlatticeError(f"Cannot write {path}: name a .csv or .csv.gz in a folder that exists.")
    if path.exists() and not force:
        raise MlatticeError(f"{path} already exists: name another file, or add --force.")


def write_table(rows: Iterable[dict[str, Any]], path: Path) -> None:
    """Write the rows as CSV, compressed if `path` ends in .gz. It appears whole or not at all."""
    content = delimited([COLUMNS, *([inert(row.get(name)) for name in COLUMNS] for row in rows)])
    with draft_of(path) as draft:
        draft.write_bytes(
            gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content
        )
