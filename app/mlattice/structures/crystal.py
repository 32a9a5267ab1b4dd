"""A crystal structure: a space group, a cell, and species on its sites."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mlattice.model.structure_types import Orbits
from mlattice.schemas import Site
from mlattice.structures.geometry import expand, lattice_of, metric_of

if TYPE_CHECKING:
    from pymatgen.core import Structure

type Species = Mapping[str, float]
"""The occupancy of each element on a site, by symbol. They add up to at most 1."""


@dataclass(frozen=True, eq=False)
class Crystal:
    """A structure in its conventional cell. Of two origin choices, it has the first."""

    space_group: int
    cell: tuple[float, ...]  # a, b, c (Å), alpha, beta, gamma (degrees)
    volume: float  # Å³
    species: tuple[Species, ...]  # for each role
    orbits: Orbits
    letters: str  # the Wyckoff letter of each orbit
    clearance: float
    """The least ratio of two atoms' distance to the sum of their covalent radii, up to 1."""

    @property
    def is_ordered(self) -> bool:
        """Whether one element fills each site."""
        return all(list(species.values()) == [1] for species in self.species)

    @property
    def contents(self) -> dict[str, float]:
        """The atoms of each element in the cell, from the rarest role to the commonest."""
        contents: dict[str, float] = defaultdict(float)
        counts = np.bincount(self.orbits.roles, self.orbits.multiplicities).tolist()
        for species, count in zip(self.species[::-1], counts[::-1], strict=True):
            for symbol, occupancy in species.items():
                contents[symbol] += count * occupancy
        return dict(contents)

    @cached_property
    def sites(self) -> list[Site]:
        """One site for each orbit, from the rarest role to the commonest."""
        roles, sizes, positions = self.orbits
        rows = zip(
            roles.tolist(), sizes.tolist(), self.letters, positions.round(6).tolist(), strict=True
        )
        return [
            Site(species=dict(self.species[role]), wyckoff=f"{size}{letter}", x=x, y=y, z=z)
            for role, size, letter, (x, y, z) in reversed(list(rows))
        ]

    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The role and the position of every atom in the cell, in the order of `sites`."""
        orbits, positions = expand(self.space_group, self.orbits.positions[::-1])
        return self.orbits.roles[::-1][orbits], positions

    def to_pymatgen(self) -> Structure:
        """Every atom of the cell, as a pymatgen Structure."""
        from pymatgen.core import Structure

        roles, positions = self.atoms()
        species = [dict(self.species[role]) for role in roles]
        return Structure(lattice_of(metric_of(self.cell)), species, positions)
