"""Which elements share a site, in a crystal whose atoms cannot all have sites of their own."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula
from mlattice.crystal import wyckoff
from mlattice.model.cells import site_kinds
from mlattice.model.features import ELECTRONEGATIVITY, MENDELEEV, RADIUS

_ROUNDING = 0.021  # a count this near a whole number is that number
_OVERFULL = 0.97  # a site holds its places over this many atoms, since counts are rounded
_TRACE = 0.25  # of a place: fewer atoms than this join another element's site
_LIKENESS = [MENDELEEV, RADIUS, ELECTRONEGATIVITY]
_LIKENESS_UNITS = np.array([40.0, 25.0, 0.4])  # ranks, pm and Pauling units that count alike


class Site(NamedTuple):
    """The places in a cell that some elements share."""

    atoms: dict[int, float]
    """By atomic number, in the cell."""
    places: int

    @property
    def leader(self) -> int:
        """The atomic number of the commonest element."""
        return max(self.atoms, key=self.atoms.__getitem__)

    @property
    def filling(self) -> float:
        """The part of the places that are taken."""
        return sum(self.atoms.values()) / self.places


def share_sites(
    formula: Formula, z: float, scale: float, group: int, properties: np.ndarray
) -> list[Site]:
    """The sites of `z` formulas in `group`. The reduced formula is `scale` of the formula.

    Fractional counts join the most alike of their kind until they are whole. Then the most
    alike join until the group's positions hold them.
    """
    numbers = np.array(formula.numbers)
    kinds = dict(zip(formula.numbers, site_kinds(properties, numbers).tolist(), strict=True))
    traits = (properties[numbers][:, _LIKENESS] / _LIKENESS_UNITS).tolist()
    traits_of = dict(zip(formula.numbers, traits, strict=True))
    lumps = [{number: count} for number, count in zip(formula.numbers, formula.counts, strict=True)]

    def is_partial(lump: dict[int, float]) -> bool:
        total = sum(lump.values()) * scale
        return abs(total - round(total)) > _ROUNDING or total < 0.5

    def is_trace(lump: dict[int, float]) -> bool:
        return sum(lump.values()) * scale < _TRACE

    def join_closest(pairs: list[tuple[dict[int, float], dict[int, float]]]) -> bool:
        leaders = [(max(a, key=a.__getitem__), max(b, key=b.__getitem__), a, b) for a, b in pairs]
        alike = [
            (math.dist(traits_of[m], traits_of[n]), a, b)
            for m, n, a, b in leaders
            if kinds[m] == kinds[n]
        ]
        if alike:
            _, kept, joined = min(alike, key=lambda pair: pair[0])
            lumps.remove(joined)
            kept |= joined
        return bool(alike)

    while join_closest(list(combinations(filter(is_partial, lumps), 2))):
        pass
    while join_closest([pair for pair in combinations(lumps, 2) if any(map(is_trace, pair))]):
        pass
    while True:
        sites = [_site(lump, z, group) for lump in lumps]
        is_seated = all(
            site.filling >= _OVERFULL or is_partial(lump)
            for site, lump in zip(sites, lumps, strict=True)
        ) and wyckoff.fits(group, [site.places for site in sites], 1)
        if is_seated or not join_closest(list(combinations(lumps, 2))):
            return sites


def _site(lump: dict[int, float], z: float, group: int) -> Site:
    atoms = sum(lump.values()) * z
    places = (
        round(atoms) if abs(atoms - round(atoms)) <= (1 - _OVERFULL) * atoms else math.ceil(atoms)
    )
    while not wyckoff.fits(group, [places], 1):
        places += 1
    return Site({number: count * z for number, count in lump.items()}, places)
