"""Which elements share a site, in a crystal whose atoms cannot all have sites of their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula
from mlattice.crystal import wyckoff
from mlattice.model.cells import site_kinds
from mlattice.model.features import ELECTRONEGATIVITY, MENDELEEV, RADIUS
from mlattice.model.occupancy import FULL

_ROUNDING = 0.021  # a count this near a whole number is that number
_TRACE = 0.25  # of a place: fewer atoms than this join another element's site
_LIKENESS = np.array([MENDELEEV, RADIUS, ELECTRONEGATIVITY])
_LIKENESS_UNITS = np.array([40.0, 25.0, 0.4])  # ranks, pm and Pauling units that count alike


class Site(NamedTuple):
    """The places in a cell that some elements share."""

    atoms: dict[int, float]
    """By atomic number, in the cell."""
    places: int
    unlikeness: float = 0.0
    """Of the least alike that were joined: about 1 for Br and I, or for Ga and In."""

    @property
    def leader(self) -> int:
        """The atomic number of the commonest element."""
        return max(self.atoms, key=self.atoms.__getitem__)

    @property
    def filling(self) -> float:
        """The part of the places that are taken."""
        return sum(self.atoms.values()) / self.places


@dataclass(slots=True, eq=False)
class _Lump:
    """Elements that share a site, with the kind and traits of the commonest."""

    counts: dict[int, float]  # in the reduced formula
    total: float
    kind: int
    traits: list[float]
    unlikeness: float = 0.0

    @property
    def is_partial(self) -> bool:
        return abs(self.total - round(self.total)) > _ROUNDING or self.total < 0.5


def share_sites(
    formula: Formula,
    z: float,
    scale: float,
    group: int,
    properties: np.ndarray,
    *,
    at_least_one: bool = False,
) -> list[Site]:
    """The sites of `z` formulas in `group`. The reduced formula is `scale` of the formula.

    Fractional counts join the most alike of their kind until they are whole, and so do traces.
    Then the most alike join until the group's positions hold them, and `at_least_one` pair has.
    """
    numbers = np.array(formula.numbers)
    traits = (properties[numbers[:, None], _LIKENESS] / _LIKENESS_UNITS).tolist()
    kinds = site_kinds(properties, numbers).tolist()
    rows = zip(formula.numbers, formula.counts, kinds, traits, strict=True)
    lumps = [_Lump({number: n * scale}, n * scale, kind, own) for number, n, kind, own in rows]
    if any(lump.is_partial for lump in lumps):
        while _join_closest(lumps, lambda a, b: a.is_partial and b.is_partial):
            pass
        while _join_closest(lumps, lambda a, b: min(a.total, b.total) < _TRACE):
            pass
    if at_least_one:
        _join_closest(lumps, None)
    units = z / scale
    while True:
        places = [_places(lump.total * units, group) for lump in lumps]
        are_full = all(
            lump.total * units >= FULL * n or lump.is_partial
            for lump, n in zip(lumps, places, strict=True)
        )
        if (are_full and wyckoff.fits(group, places, 1)) or not _join_closest(lumps, None):
            return [
                Site(
                    {number: count * units for number, count in lump.counts.items()},
                    n,
                    lump.unlikeness,
                )
                for lump, n in zip(lumps, places, strict=True)
            ]


def _join_closest(lumps: list[_Lump], may_join: Callable[[_Lump, _Lump], bool] | None) -> bool:
    """Join the two most alike of one kind that may. False if there are none."""
    pairs = [
        (a, b)
        for a, b in combinations(lumps, 2)
        if a.kind == b.kind and (may_join is None or may_join(a, b))
    ]
    if pairs:
        a, b = min(pairs, key=lambda pair: math.dist(pair[0].traits, pair[1].traits))
        a.unlikeness = max(a.unlikeness, b.unlikeness, math.dist(a.traits, b.traits))
        a.traits = a.traits if a.total >= b.total else b.traits
        a.counts, a.total = a.counts | b.counts, a.total + b.total
        lumps.remove(b)
    return bool(pairs)


def _places(atoms: float, group: int) -> int:
    is_whole = abs(atoms - round(atoms)) <= (1 - FULL) * atoms
    return wyckoff.fewest_places(group, round(atoms) if is_whole else math.ceil(atoms))
