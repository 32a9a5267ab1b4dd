"""The other ways to write a solid solution's formula, so that a lab's cell answers to each.

A model recalls a cell by its exact composition and repeat. But La0.67Ca0.33MnO3 is a rounding of
La0.667Ca0.333MnO3, and a cell of La2Sr2Mn4O12 may be La0.5Sr0.5MnO3.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import from_counts
from mlattice.model.cells import describe
from mlattice.model.features import Contents, ElementTable
from mlattice.model.occupancy import ORDERED, occupancy
from mlattice.model.readings import reductions
from mlattice_train.tables.splits import compound_of

_DECIMALS = (2, 3, 4, 6)
_SIXTHS_WITHIN = 0.0051  # 0.33 and 0.17 stand for a third and a sixth
_LARGEST_CHANGE = 0.05  # of a count: a dopant's 0.014 is not 0.01
_NEARLY_WHOLE = 0.021


def with_spellings(table: pd.DataFrame, elements: ElementTable) -> pd.DataFrame:
    """`table`, and a copy of a row for each other spelling. Those state their `scale`."""
    formulas, zs = table["parsed"].tolist(), table["z"].to_numpy()
    written, cells = Contents.of(formulas, [1] * len(table)), Contents.of(formulas, zs.tolist())
    records, _ = describe(elements, cells)
    own_zs = 1 / reductions(elements, cells)[:, 0]
    compounds = set(table["compound"])
    rows, copies = [], []
    readings = zip(
        table["space_group"], table["compound"], *reductions(elements, written).T, strict=True
    )
    for row, (group, compound, as_written, merged) in enumerate(readings):
        symbols, counts = [SYMBOL[n] for n in formulas[row].numbers], np.array(formulas[row].counts)
        only_looks_whole = (
            _is_whole(counts * as_written, _NEARLY_WHOLE)
            and occupancy(group, cells.counts[row], records[row], 1) != ORDERED
        )
        scale = merged if only_looks_whole else as_written
        z = zs[row] / scale
        seen = {compound} if np.isclose(z, own_zs[row]) else set()
        for spelled in _roundings(counts * scale):
            other = from_counts(dict(zip(symbols, spelled.tolist(), strict=True)), [])
            key = compound_of(other)
            if key not in seen and (key == compound or key not in compounds):
                seen.add(key)
                rows.append(row)
                copies.append((other, z, other.n_atoms * z, key, 1 / z, None))
    columns = ["parsed", "z", "n_atoms", "compound", "scale", "sites"]
    changed = pd.DataFrame(copies, columns=columns)
    kept = table.iloc[rows].drop(columns=columns, errors="ignore").reset_index(drop=True)
    return pd.concat([table, kept.join(changed)], ignore_index=True) if rows else table


def _is_whole(counts: np.ndarray, within: float) -> bool:
    return bool(np.all(np.abs(counts - counts.round().clip(1)) <= within + 1e-9))


def _roundings(counts: np.ndarray) -> Iterator[np.ndarray]:
    """Fractional counts as they are, and as people round them. None is a whole compound's."""
    sixths = (counts * 6).round() / 6
    is_near = (np.abs(counts - sixths) < _SIXTHS_WITHIN) & (sixths * 2 % 1 > 0)
    for exact in (counts, np.where(is_near, sixths, counts)):
        for rounded in (exact.round(decimals) for decimals in reversed(_DECIMALS)):
            if not _is_whole(rounded, 0) and np.allclose(rounded, counts, _LARGEST_CHANGE):
                yield rounded
