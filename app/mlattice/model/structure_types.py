"""Structure types: where the atoms go, for crystals that differ only in their elements and size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

GRID = 28_800
"""Positions are stored in these parts of an edge, which hold every special position exactly."""
NO_TYPE = -1


class Orbits(NamedTuple):
    """Sets of equivalent atoms, in the first setting that spglib and gemmi list for the group."""

    roles: np.ndarray  # (orbit,)
    multiplicities: np.ndarray  # (orbit,): atoms in the conventional cell
    positions: np.ndarray  # (orbit, 3): one of the atoms, in fractions of the edges


@dataclass(frozen=True)
class StructureTypes:
    """A model's structure types.

    A type has a *role* for each element, numbered by descending count. Types that are one
    structure, apart from a small distortion or their handedness, form a *family*.
    """

    groups: np.ndarray  # (type,)
    families: np.ndarray  # (type,): the type that heads its family
    compounds: np.ndarray  # (type,): how many it was learned from
    observed: np.ndarray  # (type,): how many of them are known to exist
    shapes: np.ndarray  # (type, 6): typical, as in `crystal.cell`
    volumes: np.ndarray  # (type,): typical, of the cell, in Å³
    pseudosymmetric: np.ndarray  # (type,): a like cell can raise its symmetry
    n_orbits: np.ndarray  # (type,): its share of the next four arrays
    roles: np.ndarray  # (orbit,)
    letters: np.ndarray  # (orbit,): the Wyckoff letter, in ASCII
    multiplicities: np.ndarray  # (orbit,)
    positions: np.ndarray  # (orbit, 3), in parts of `GRID`
    n_family_roles: np.ndarray  # (type,): its share of the next array
    family_roles: np.ndarray
    """For each way that a type lies on its family's head: its role on each role of the head."""
    bases: np.ndarray
    """(basis, 3, 3): a type's axes as columns, in terms of a training cell's own axes."""

    @classmethod
    def empty(cls) -> Self:
        """No types, as for a model that was fitted without sites."""
        return cls(
            groups=np.zeros(0, np.uint8),
            families=np.zeros(0, np.int32),
            compounds=np.zeros(0, np.int32),
            observed=np.zeros(0, np.int32),
            shapes=np.zeros((0, 6), np.float32),
            volumes=np.zeros(0, np.float32),
            pseudosymmetric=np.zeros(0, np.bool_),
            n_orbits=np.zeros(0, np.int32),
            roles=np.zeros(0, np.uint8),
            letters=np.zeros(0, np.uint8),
            multiplicities=np.zeros(0, np.uint8),
            positions=np.zeros((0, 3), np.uint16),
            n_family_roles=np.zeros(0, np.int32),
            family_roles=np.zeros(0, np.uint8),
            bases=np.zeros((0, 3, 3), np.int8),
        )

    def __len__(self) -> int:
        """The number of types."""
        return len(self.groups)

    @cached_property
    def _orbit_starts(self) -> list[int]:
        return [0, *np.cumsum(self.n_orbits).tolist()]

    @cached_property
    def _family_role_starts(self) -> list[int]:
        return [0, *np.cumsum(self.n_family_roles).tolist()]

    def orbits(self, index: int) -> Orbits:
        """The orbits of a type, in the order of their roles."""
        rows = slice(*self._orbit_starts[index : index + 2])
        return Orbits(self.roles[rows], self.multiplicities[rows], self.positions[rows] / GRID)

    def wyckoff_letters(self, index: int) -> str:
        """The letter of each of a type's orbits."""
        return self.letters[slice(*self._orbit_starts[index : index + 2])].tobytes().decode()

    def counts(self, index: int) -> np.ndarray:
        """How many atoms each role has in a type's conventional cell."""
        orbits = self.orbits(index)
        return np.bincount(orbits.roles, orbits.multiplicities).astype(int)

    def structure_key(self, index: int, elements: Sequence[int]) -> tuple[int, ...]:
        """What all ways to one structure share, given a number for the element in each role.

        Rock salt gives one key whichever element takes which role. A perovskite gives two.
        """
        roles = self.family_roles[slice(*self._family_role_starts[index : index + 2])]
        if len(roles) == len(elements):
            return (self.families.item(index), *map(elements.__getitem__, roles.tolist()))
        ways = np.array(elements)[roles].reshape(-1, len(elements))
        return (self.families.item(index), *ways[np.lexsort(ways.T[::-1])[0]].tolist())
