"""The compounds that a search must find."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymatgen.core import Structure

from mlattice.crystal.systems import PARAMETERS
from mlattice.structures.geometry import expand, lattice_of, metric_of
from mlattice_train.table import ground_states, read_tables

FEWEST_ATOMS, MOST_ATOMS = 4, 16


def structure_of(row: Any) -> Structure:
    """The primitive cell of a table's row with sites."""
    orbits, positions = expand(row.space_group, row.sites[:, 2:])
    lattice = lattice_of(metric_of([getattr(row, name) for name in PARAMETERS]))
    cell = Structure(lattice, row.sites[orbits, 0].astype(np.int64).tolist(), positions)
    if len(cell) > row.n_atoms:  # rounded coordinates can split a special position
        cell.merge_sites(mode="average")
    return cell.get_primitive_structure(tolerance=0.01)


def held_out(tables: Sequence[str], count: int) -> list[Structure]:
    """The primitive cells of `count` small `test` compounds, each in its lowest observed phase."""
    table = read_tables(tables, lambda _: None)
    observed = table[(table["split"] == "test") & (table["observed"] == 1) & ~table["void"]]
    rows = ground_states(observed).sort_values("material_id").sample(frac=1, random_state=0)
    chosen: list[Structure] = []
    small = rows["sites"].notna() & (rows["n_atoms"] <= 4 * MOST_ATOMS)
    for row in rows[small].itertuples():
        primitive = structure_of(row)
        if FEWEST_ATOMS <= len(primitive) <= MOST_ATOMS:
            chosen.append(primitive)
        if len(chosen) == count:
            break
    return chosen
