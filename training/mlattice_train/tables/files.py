"""Reads each training table's rows, and joins the tables of orbits to them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlattice.errors import MlatticeError, RefusalError
from mlattice.tables.reading import open_table
from mlattice.tables.table import Choices, Table
from mlattice_train.report import Report, place_of
from mlattice_train.tables.ids import COMPUTED_NAME
from mlattice_train.tables.rows import FORMULA_COLUMNS, OTHER_COLUMNS, record_of
from mlattice_train.tables.sites import ORBIT_COLUMNS, sites_by_id
from mlattice_train.tables.values import Row

_KEYS = (*FORMULA_COLUMNS, "multiplicity")
_OPTIONAL = (*OTHER_COLUMNS, "element", "x", "y")


def frames_of(
    paths: Sequence[str], report: Report, choices: Choices | None, target: str | None = None
) -> list[pd.DataFrame]:
    """The good rows of each table of cells. `target` is for the rows that state none."""
    with ExitStack() as stack:
        tables = [
            (path, stack.enter_context(open_table(path, _KEYS, _OPTIONAL, choices)))
            for path in paths
        ]
        orbits: dict[str, np.ndarray] = {}
        for path, table in tables:
            if table.unread_sheets:
                report(table.describe())
            if _lists_orbits(table):
                orbits |= sites_by_id(_orbits(path, table))
        return [
            _with_targets(frame_of(_rows(path, table, report), orbits, report), target)
            for path, table in tables
            if not _lists_orbits(table)
        ]


def frame_of(
    rows: Iterable[tuple[str, int, Row]], orbits: Mapping[str, np.ndarray], report: Report
) -> pd.DataFrame:
    """The good ones among rows that come with their source and line."""
    records: list[dict[str, Any]] = []
    for source, line, row in rows:
        notes: list[str] = []
        try:
            records.append(record_of(row, orbits, notes.append) | {"source": source, "line": line})
        except RefusalError as refusal:
            notes = [str(refusal)]
        for note in notes:
            report(f"{place_of(source, line)}: {note}")
    return pd.DataFrame(records)


def _lists_orbits(table: Table) -> bool:
    return "space_group" not in table.columns and set(ORBIT_COLUMNS) <= set(table.columns)


def _orbits(path: str, table: Table) -> pd.DataFrame:
    places = [table.columns[name] for name in ORBIT_COLUMNS]
    if table.types and Path(path).is_file():  # Parquet: millions of orbits, a column at a time
        orbits = pd.read_parquet(path, columns=[table.header[place] for place in places])
        return orbits.set_axis(ORBIT_COLUMNS, axis="columns")
    rows = [[cells[place] for place in places] for _, cells in table.rows]
    return pd.DataFrame(rows, columns=ORBIT_COLUMNS)


def _rows(path: str, table: Table, report: Report) -> Iterable[tuple[str, int, Row]]:
    columns = table.columns
    if columns.keys().isdisjoint(FORMULA_COLUMNS):
        raise MlatticeError(
            f"{path} has no cell_formula column, nor the columns of a table of orbits: "
            f"{', '.join(ORBIT_COLUMNS)}."
        )
    if missing := [name for name in ("space_group", "a") if name not in columns]:
        raise MlatticeError(f"{path} lacks the column {', '.join(missing)}.")
    if "cell_formula" not in columns and "z" not in columns:
        raise MlatticeError(
            f"{path} has `formula` without `z`. If each formula lists every atom of the "
            "conventional cell, name the column cell_formula."
        )
    for line, cells in table.rows:
        if len(cells) > len(table.header):
            report(f"{place_of(path, line)}: The row has more cells than the header.")
        else:
            yield path, line, {name: cells[place] for name, place in columns.items()}


def _with_targets(cells: pd.DataFrame, target: str | None) -> pd.DataFrame:
    """Each row's own `target`; or the given one; or `dft` with energies, `measured` without.

    A table from `ingest` 1.0.0, known by its paper_ columns, has no energies of its own: its
    `e_hull` is empty, or below zero to make a row lead. There the files' names tell.
    """
    if cells.empty:
        return cells
    if cells["paper_a"].notna().all() and not (cells["e_hull"] >= 0).any():
        is_computed = cells["material_id"].str.contains(COMPUTED_NAME)
    else:
        is_computed = pd.Series(cells["e_hull"].notna().any(), cells.index)
    implied = is_computed.map({True: "dft", False: "measured"})
    return cells.assign(target=cells["target"].fillna(target or implied).astype(str))
