"""The training cells as one DataFrame. docs/training.md lists the columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlattice.errors import MlatticeError
from mlattice.tables.table import Choices
from mlattice_train.report import Report
from mlattice_train.structures.reading import read_structures
from mlattice_train.structures.sources import holds_structures
from mlattice_train.tables.files import frame_of, frames_of
from mlattice_train.tables.rows import PAPER_PARAMETERS
from mlattice_train.tables.splits import percentile_of, with_splits

__all__ = [
    "PAPER_PARAMETERS",
    "Report",
    "contents",
    "ground_states",
    "percentile_of",
    "read_cells",
    "read_tables",
]


def read_tables(
    paths: Sequence[str], report: Report, *, choices: Choices | None = None
) -> pd.DataFrame:
    """The good rows of all the tables, in order. Each bad row goes to `report`.

    `parsed` holds each formula, and the cell holds `z` of it. `system` is a `CrystalSystem`.
    `sites` is None or an array (orbit, 5), which `tables.sites` describes.
    """
    return _joined(frames_of(paths, report, choices), paths, report)


def read_cells(
    paths: Sequence[str],
    report: Report,
    *,
    target: str | None = None,
    choices: Choices | None = None,
) -> pd.DataFrame:
    """As `read_tables`, from tables, structure files, and folders or archives of structure files.

    The structures come last, each with its file as `source` and the `line` 0. `target` says what
    the cells are that do not say so themselves, in place of the usual rules.
    """
    structures = {path: Path(path) for path in paths if holds_structures(Path(path))}
    frames = frames_of([path for path in paths if path not in structures], report, choices, target)
    if structures:
        rows = read_structures([*structures.values()], report, target=target, with_paper_cell=False)
        frames.append(frame_of(((row["source"], 0, row) for row in rows), {}, report))
    return _joined(frames, paths, report)


def _joined(frames: list[pd.DataFrame], paths: Sequence[str], report: Report) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)]
    if not frames:
        raise MlatticeError(f"No usable cell in {', '.join(paths):.300}.")
    return with_splits(pd.concat(frames, ignore_index=True), report)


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
