"""Places species in a cell as a structure type says, with no overlap and in the type's group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlattice.crystal.cell import DEGREES_PER_UNIT, build_cell, shapes_of, volume_of
from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.model.structure_types import StructureTypes
from mlattice.structures.contacts import contacts, radius_of
from mlattice.structures.crystal import Crystal, Species
from mlattice.structures.geometry import LOOSE_SYMPREC, cell_of, expand, find_symmetry, metric_of

LEAST_CLEARANCE = 0.7
"""Atoms overlap under this share of their covalent radii. Over 99% of observed structures clear
it, and the others, mostly uranyl compounds, miss it by a tenth at most."""
_PARTED_CLEARANCE, _PUSHES = 0.75, 12

TRUSTED_EDGE, TRUSTED_ANGLE = 0.15, 6.0
"""How far from a type's typical shape, as a log ratio and in degrees, the fit vouches that a
type which is not pseudosymmetric keeps its group. Past that, spglib is asked."""
_TRUSTED = np.repeat([TRUSTED_EDGE, TRUSTED_ANGLE / DEGREES_PER_UNIT], 3)
_TOWARDS_TYPICAL = (0.0, 0.25, 0.5, 1.0)


def on_type_axes(types: StructureTypes, basis: int, cell: Sequence[float]) -> list[float]:
    """A cell in the setting of a training cell with this `basis`, on its type's axes."""
    change = types.bases[basis]
    return cell_of(change.T @ metric_of(cell) @ change)


def place(
    types: StructureTypes, index: int, species: Sequence[Species], cell: Sequence[float]
) -> Crystal | None:
    """The crystal of type `index` with `species` in its roles, in `cell` (on the type's axes).

    Atoms that overlap are pushed apart. If that fails, or if the cell would give the atoms
    more symmetry than the type has, the cell moves towards the type's typical shape at the same
    volume. None if that fails too.
    """
    parameters = np.array(cell[:6], np.float64)
    shape, typical = shapes_of(parameters[None])[0], types.shapes[index]
    is_trusted = (
        not types.pseudosymmetric[index]
        and (np.abs(shape - typical) < _TRUSTED).all()
        and all(species.count(one) == 1 for one in species)
    )
    volume = volume_of(parameters)
    for share in _TOWARDS_TYPICAL:
        tried = shape + share * (typical - shape)
        crystal, was_pushed = _build(types, index, species, tried, volume)
        if crystal.clearance >= LEAST_CLEARANCE and (
            (is_trusted and not was_pushed) or _has_its_group(crystal)
        ):
            return crystal
    return None


def mirrored(crystal: Crystal, group: int) -> Crystal:
    """The mirror image of `crystal`, whose space group is the enantiomorph `group` of its own."""
    positions = -crystal.orbits.positions % 1
    image = replace(crystal, space_group=group, orbits=crystal.orbits._replace(positions=positions))
    orbits, atoms = expand(group, positions)
    found = find_symmetry(metric_of(crystal.cell), atoms, image.orbits.roles[orbits], 1e-3)
    if not found or found.number != group:
        return image
    return replace(
        image,
        letters="".join(
            found.wyckoffs[atom] for atom in np.cumsum(image.orbits.multiplicities) - 1
        ),
    )


def _build(
    types: StructureTypes, index: int, species: Sequence[Species], shape: np.ndarray, volume: float
) -> tuple[Crystal, bool]:
    """The crystal, and whether its atoms had to be pushed apart."""
    group, orbits = int(types.groups[index]), types.orbits(index)
    system, positions = SYSTEM_OF_GROUP[group], orbits.positions
    if system == CrystalSystem.MONOCLINIC and shape[4] * DEGREES_PER_UNIT < 90:
        positions = positions * (-1, -1, 1) % 1  # `build_cell` makes β obtuse: a and b turn round
    *cell, volume = build_cell(shape, volume, system).tolist()
    metric = metric_of(cell)
    radii = np.array([radius_of(one) for one in species])[orbits.roles]
    clearance, moves = contacts(group, metric, positions, radii, _PARTED_CLEARANCE)
    pushes = 0
    while clearance < LEAST_CLEARANCE and pushes < _PUSHES:
        positions, pushes = (positions + moves) % 1, pushes + 1
        clearance, moves = contacts(group, metric, positions, radii, _PARTED_CLEARANCE)
    orbits, letters = orbits._replace(positions=positions), types.wyckoff_letters(index)
    crystal = Crystal(group, tuple(cell), volume, tuple(species), orbits, letters, clearance)
    return crystal, pushes > 0


def _has_its_group(crystal: Crystal) -> bool:
    """Whether spglib finds no more symmetry than the crystal claims, even at a loose tolerance."""
    roles, atoms = crystal.atoms()
    if len(roles) != crystal.orbits.multiplicities.sum():
        return False
    kinds = np.array([crystal.species.index(one) for one in crystal.species])[roles]
    found = find_symmetry(metric_of(crystal.cell), atoms, kinds, LOOSE_SYMPREC)
    return bool(
        found and found.number == crystal.space_group and len(found.std_types) == len(roles)
    )
