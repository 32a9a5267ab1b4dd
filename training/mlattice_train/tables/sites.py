"""The atoms of ordered cells, from a `sites` column or from a table of orbits.

*Sites* are an array (orbit, 5): atomic number, multiplicity, and x, y, z as fractions of the edges,
in spglib's first Hall setting of the group.
"""

import numpy as np
import pandas as pd

from mlattice.chemistry.elements import NUMBER, SYMBOL
from mlattice.chemistry.formula import Formula, write
from mlattice.errors import RefusalError

ORBIT_COLUMNS = ("material_id", "element", "multiplicity", "x", "y", "z")
_GRID = 12_000
"""Whole-number coordinates count this many steps to an edge, so thirds and eighths are exact."""


def write_sites(sites: np.ndarray) -> str:
    """The text of a `sites` column: `Na 4 0 0 0; Cl 4 0.5 0.5 0.5`."""
    return "; ".join(
        f"{SYMBOL[int(number)]} {multiplicity:.0f} {x:g} {y:g} {z:g}"
        for number, multiplicity, x, y, z in np.round(sites, 6).tolist()
    )


def parse_sites(text: str) -> np.ndarray:
    """The sites that `write_sites` wrote."""
    orbits = [orbit.split() for orbit in text.split(";") if orbit.strip()]
    try:
        sites = [(NUMBER[symbol], int(count), x, y, z) for symbol, count, x, y, z in orbits]
        return np.array(sites, np.float64).reshape(-1, 5)
    except KeyError, ValueError, OverflowError:
        raise RefusalError("each site must read like 'Cl 4 0.5 0.5 0.5'") from None


def sites_by_id(orbits: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each material's sites, from a row for each orbit. What is no element or number is NaN."""
    owners, ids = pd.factorize(orbits["material_id"], use_na_sentinel=False)
    kinds, symbols = pd.factorize(orbits["element"], use_na_sentinel=False)
    numbers = np.array([NUMBER.get(str(symbol).strip().title(), np.nan) for symbol in symbols])
    values = [pd.to_numeric(orbits[name], errors="coerce") for name in ORBIT_COLUMNS[2:]]
    sites = np.column_stack([numbers[kinds], *values]).astype(np.float64, copy=False)
    if not (sites[:, 2:] % 1 > 0).any() and (sites[:, 2:] > 1).any():
        sites[:, 2:] /= _GRID
    sites = sites[np.argsort(owners, kind="stable")]
    ends = np.cumsum(np.bincount(owners)).tolist()
    return {
        str(name).strip(): sites[start:end]
        for name, start, end in zip(ids.tolist(), [0, *ends], ends, strict=False)
    }


def check_sites(sites: np.ndarray, formula: Formula, z: float) -> None:
    """Refuse sites that are not the atoms of `z` formula units."""
    if not np.isfinite(sites).all():
        raise RefusalError("one has an unknown element or a value that is not a number")
    held: dict[int, float] = {}
    for number, multiplicity in sites[:, :2].tolist():
        held[int(number)] = held.get(int(number), 0) + multiplicity
    if held != {n: round(count * z, 3) for n, count in zip(*formula[:2], strict=True)}:
        raise RefusalError(f"they hold {write(held, held.values())}, not {formula.times(z)}")
