"""A crystal from a reply's structure, and the same crystal in a search's simulation cell."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlattice.crystal.systems import PARAMETERS
from mlattice.model.structure_types import Orbits
from mlattice.structures.crystal import Crystal
from mlattice.structures.geometry import images_of, lattice_of, metric_of

_ROUNDING = 1e-4
"""Of an edge: images of a site that are closer differ only by a reply's six decimals."""


def from_reply(structure: Mapping[str, Any]) -> Crystal:
    """The crystal of one of the `structures` of a reply, which does not state its clearance."""
    group, sites = structure["space_group"], structure["sites"][::-1]
    rounded = np.array([[site[axis] for axis in "xyz"] for site in sites])
    # The mean of the images that fall on a site is exactly on its special position.
    offsets = images_of(group, rounded) - rounded[:, None]
    offsets -= offsets.round()
    is_same = (np.abs(offsets) < _ROUNDING).all(axis=2, keepdims=True)
    positions = rounded + offsets.mean(axis=1, where=is_same)
    held = [site["species"] for site in sites]
    species = [one for index, one in enumerate(held) if held.index(one) == index]
    orbits = Orbits(
        roles=np.array([species.index(one) for one in held]),
        multiplicities=np.array([int(site["wyckoff"][:-1]) for site in sites]),
        positions=positions,
    )
    letters = "".join(site["wyckoff"][-1] for site in sites)
    cell = tuple(structure[name] for name in PARAMETERS)
    return Crystal(group, cell, structure["volume"], tuple(species), orbits, letters, math.nan)


def in_cell_of(crystal: Crystal, n_atoms: float) -> Crystal | None:
    """The crystal in P1, in a compact cell of `n_atoms`. None if no cell holds that many."""
    from pymatgen.core import Structure

    roles, positions = crystal.atoms()
    lattice = lattice_of(metric_of(crystal.cell))
    stand_ins = (roles + 1).tolist()  # an element for each role, whose species may be mixed
    cell = Structure(lattice, stand_ins, positions).get_primitive_structure(tolerance=1e-3)
    copies = n_atoms / sum(crystal.contents.values()) * len(roles) / len(cell)
    if not math.isclose(copies, round(copies), rel_tol=1e-4):
        return None
    cell = cell.get_reduced_structure()
    for factor in _prime_factors(round(copies)):
        cell.make_supercell(np.where(np.arange(3) == np.argmin(cell.lattice.abc), factor, 1))
    orbits = Orbits(np.array(cell.atomic_numbers) - 1, np.ones(len(cell), int), cell.frac_coords)
    return replace(
        crystal,
        space_group=1,
        cell=cell.lattice.parameters,
        volume=cell.volume,
        orbits=orbits,
        letters="a" * len(cell),
    )


def _prime_factors(number: int) -> list[int]:
    """Largest first."""
    smallest = next((factor for factor in range(2, number + 1) if not number % factor), None)
    return [*_prime_factors(number // smallest), smallest] if smallest else []
