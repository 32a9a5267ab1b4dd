"""Judges each cell's volume against the volume that its atoms usually fill."""

import numpy as np
import pandas as pd

from mlattice.errors import MlatticeError
from mlattice.model.features import ElementTable, family_of
from mlattice_train.report import Report, place_of
from mlattice_train.table import contents

VACUUM_RATIO = 3.0
"""A cell with this many times the volume that its atoms usually fill is no crystal."""
CRUSHED_RATIO = 0.2

_UNITS = {"bohr": 0.529177, "nm": 10.0, "pm": 0.01}  # in Å
_UNIT_MARGIN = 2.0  # bohr's factor is 6.7, so this keeps clear of VACUUM_RATIO
_UNIT_SHARE = 2 / 3
_SMALLEST_VOLUME = 3.0  # Å³ per atom
_UNKNOWN_VOLUMES = (5.0, 100.0)  # Å³: the least and the most for an element that the model lacks
_LISTED = 10


def plausible_cells(table: pd.DataFrame, elements: ElementTable, report: Report) -> pd.DataFrame:
    """`table` without the cells that are mostly vacuum, or too small for their atoms.

    A table whose edges are in another unit than Å is refused as a whole.
    """
    least, most = _usual_volumes(table, elements)
    volumes = table["volume"].to_numpy()
    is_vacuum, is_crushed = volumes > VACUUM_RATIO * most, volumes < CRUSHED_RATIO * least
    for unit, length in _UNITS.items():
        in_angstroms = volumes * length**3
        fits = (in_angstroms > least / _UNIT_MARGIN) & (in_angstroms < most * _UNIT_MARGIN)
        shares = (
            pd.Series(fits & (is_vacuum | is_crushed)).groupby(table["source"].to_numpy()).mean()
        )
        # A structure file has no line, and its format fixes the unit.
        sources = set(table["source"][table["line"] > 0])
        if wrong := [name for name in shares.index[shares >= _UNIT_SHARE] if name in sources]:
            advice = " Or the formulas are not the whole cells' contents." if length < 1 else ""
            raise MlatticeError(
                f"The edges in {wrong[0]} seem to be in {unit}, by the volume that their atoms "
                f"usually fill. They must be in Å: multiply them by {length:g}.{advice}"
            )
    for rows, reason in [
        (table[is_vacuum], "mostly vacuum (or the formula is not the whole cell's)"),
        (table[is_crushed], "far too small for its atoms (edges must be in Å)"),
    ]:
        for source, line in rows[["source", "line"]].head(_LISTED).itertuples(index=False):
            report(f"{place_of(source, line)}: the cell is {reason}.")
        if len(rows) > _LISTED:
            report(f"… and {len(rows) - _LISTED:,} more such cells are left out.")
    kept = table[~(is_vacuum | is_crushed)]
    if kept.empty:
        raise MlatticeError("No cell is left: none has a volume that fits its atoms.")
    return kept


def _usual_volumes(table: pd.DataFrame, elements: ElementTable) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most for each cell. They differ where the model lacks an element."""
    bounds = np.array([np.where(elements.cells > 0, elements.volumes, v) for v in _UNKNOWN_VOLUMES])
    usual = [
        bounds[:, family_of(numbers, counts), numbers] @ counts
        for numbers, counts in contents(table)
    ]
    least, most = np.maximum(np.transpose(usual), _SMALLEST_VOLUME * table["n_atoms"].to_numpy())
    return least, most
