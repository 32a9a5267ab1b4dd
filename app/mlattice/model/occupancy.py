"""How a cell's atoms can sit on a space group's positions: in order, on shared sites, or not."""

import math
from typing import Any

import numpy as np

from mlattice.crystal import wyckoff
from mlattice.jit import compiled
from mlattice.model.cells import HYDROGEN

MISFIT, VACANT, SHARED, ORDERED = range(4)
"""From worst to best. `SHARED` sites are full, as far as the counts can tell."""

FULL = 0.97  # a kind of site this full, or as much overfull, is full: counts are rounded
_EXACT = 0.9999  # whole counts are not, but a record's numbers have few digits
_FULLEST_OF_FRACTIONAL = 0.8  # with fractional counts, some kind of site is at least this full
_EMPTIEST_OF_WHOLE = 0.74  # with whole counts, one kind is full, and none is emptier than this
_FEWEST_ATOMS = 0.05  # a kind of site with fewer is an impurity


@compiled
def occupancy(group: int, counts: np.ndarray, query: Any, z: float) -> int:
    """How `z` times `counts`, which the `CELL` record `query` describes, sit in `group`."""
    is_whole = query.pattern > 0
    if is_whole and abs(z - round(z)) < 1e-6 and wyckoff.holds(group, counts, round(z)):
        return ORDERED
    # Diffraction often misses hydrogen, so its count proves nothing.
    n_kinds = HYDROGEN if query.kinds[HYDROGEN] < FULL else HYDROGEN + 1
    places = np.zeros(n_kinds)
    fullest, emptiest = 0.0, 1.0
    for kind in range(n_kinds):
        atoms = query.kinds[kind] * math.exp(query.log_atoms) * z
        if atoms > _FEWEST_ATOMS:
            own = places[kind : kind + 1]
            fewest = math.ceil(atoms * (_EXACT if is_whole else FULL))
            places[kind] = max(round(atoms), fewest)
            if places[kind] > atoms / FULL or not wyckoff.holds(group, own, 1):
                places[kind] = fewest
            while not wyckoff.holds(group, own, 1):
                places[kind] += 1
            fullest = max(fullest, atoms / places[kind])
            emptiest = min(emptiest, atoms / places[kind])
    if not is_whole:
        return (
            SHARED if fullest >= FULL else VACANT if fullest >= _FULLEST_OF_FRACTIONAL else MISFIT
        )
    if fullest < _EXACT or emptiest < _EMPTIEST_OF_WHOLE:
        return MISFIT
    if not wyckoff.holds(group, places, 1):
        return MISFIT
    return SHARED if emptiest >= _EXACT else VACANT


@compiled
def worst_inferred(query: Any, is_recalled: bool) -> int:
    """The worst occupancy that a space group may have when the request does not ask for it.

    Computed cells are ordered. Only fractional counts, or a training cell of the very compound,
    can say that sites are partly empty.
    """
    if is_recalled or query.pattern == 0:
        return VACANT
    return SHARED if query.measured else ORDERED
