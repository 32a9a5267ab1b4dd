"""Reads training tables into one DataFrame. docs/training.md lists the columns."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from mlattice.errors import MlatticeError, RefusalError
from mlattice.tables.reading import Table, open_table
from mlattice_train.report import Report
from mlattice_train.tables.rows import (
    COMPUTED_NAME,
    FORMULA_COLUMNS,
    OTHER_COLUMNS,
    PAPER_PARAMETERS,
    record_of,
)
from mlattice_train.tables.sites import ORBIT_COLUMNS, sites_by_id
from mlattice_train.tables.splits import percentile_of, with_splits

__all__ = [
    "PAPER_PARAMETERS",
    "Report",
    "contents",
    "ground_states",
    "percentile_of",
    "read_tables",
]

_KEYS = (*FORMULA_COLUMNS, "multiplicity")
_OPTIONAL = (*OTHER_COLUMNS, "element", "x", "y")


def read_tables(paths: Sequence[str], report: Report) -> pd.DataFrame:
    """The good rows of all the tables, in order. Each bad row goes to `report`.

    `parsed` holds each formula, and the cell holds `z` of it. `system` is a `CrystalSystem`.
    `sites` is None or an array (orbit, 5), which `tables.sites` describes.
    """
    with ExitStack() as stack:
        tables = [(path, stack.enter_context(open_table(path, _KEYS, _OPTIONAL))) for path in paths]
        orbits: dict[str, np.ndarray] = {}
        for path, table in tables:
            if _lists_orbits(table):
                orbits |= sites_by_id(_orbits(path, table))
        frames = [
            _cells(path, table, orbits, report)
            for path, table in tables
            if not _lists_orbits(table)
        ]
    frames = [frame for frame in frames if len(frame)]
    if not frames:
        raise MlatticeError(f"No usable cell in {', '.join(paths)}.")
    return with_splits(pd.concat(frames, ignore_index=True), report)


def _lists_orbits(table: Table) -> bool:
    return "space_group" not in table.columns and set(ORBIT_COLUMNS) <= set(table.columns)


def _orbits(path: str, table: Table) -> pd.DataFrame:
    places = [table.columns[name] for name in ORBIT_COLUMNS]
    if table.types and Path(path).is_file():  # Parquet: millions of orbits, a column at a time
        orbits = pd.read_parquet(path, columns=[table.header[place] for place in places])
        return orbits.set_axis(ORBIT_COLUMNS, axis="columns")
    rows = [[cells[place] for place in places] for _, cells in table.rows]
    return pd.DataFrame(rows, columns=ORBIT_COLUMNS)


def _cells(
    path: str, table: Table, orbits: Mapping[str, np.ndarray], report: Report
) -> pd.DataFrame:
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
    records = []
    for line, cells in table.rows:
        notes: list[str] = []
        try:
            if len(cells) > len(table.header):
                raise RefusalError("The row has more cells than the header.")
            record = record_of(
                {name: cells[i] for name, i in columns.items()}, orbits, notes.append
            )
            record["line"] = line
            records.append(record)
        except RefusalError as refusal:
            notes = [str(refusal)]
        for note in notes:
            report(f"{path}, line {line}: {note}")
    frame = pd.DataFrame(records)
    return frame.assign(source=path, target=_targets(frame)) if records else frame


def _targets(cells: pd.DataFrame) -> pd.Series:
    """Each row's own `target`; or else `dft` if its table has energies, and `measured` if not.

    A table from `ingest` 1.0.0, known by its paper_ columns, has no energies of its own: its
    `e_hull` is empty, or below zero to make a row lead. There the files' names tell.
    """
    if cells["paper_a"].notna().all() and not (cells["e_hull"] >= 0).any():
        is_computed = cells["material_id"].str.contains(COMPUTED_NAME)
    else:
        is_computed = pd.Series(cells["e_hull"].notna().any(), cells.index)
    implied = is_computed.map({True: "dft", False: "measured"})
    return cells["target"].fillna(implied).astype(str)


def contents(table: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each cell's atomic numbers and counts."""
    return [
        (np.array(formula.numbers), np.array(formula.counts, np.float64) * z)
        for formula, z in zip(table["parsed"], table["z"], strict=True)
    ]


def ground_states(table: pd.DataFrame, by: Sequence[str] = ("compound",)) -> pd.DataFrame:
    """Each group's row with the lowest `e_hull`. Empty is highest; ties go to the lowest id."""
    number = pd.to_numeric(table["material_id"].str.extract(r"(\d{1,15})$")[0])
    ordered = table.assign(id_number=number).sort_values(["e_hull", "id_number"], kind="stable")
    return ordered.drop_duplicates(list(by)).sort_index()
