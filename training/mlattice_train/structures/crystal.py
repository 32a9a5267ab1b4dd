"""A structure as it was read, and its row of the training table."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pymatgen.core import Structure

from mlattice.chemistry.elements import NUMBER, WRITING_ORDER
from mlattice.chemistry.formula import write
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice_train.symmetry import find_symmetry, parameters_of
from mlattice_train.tables.sites import write_sites

type Contents = dict[int, float]
"""How many atoms of each atomic number."""

RELAXED_TOLERANCE, ANGLE_TOLERANCE = 0.1, 5
"""In Å and degrees, for a structure with no stated symmetry: the Materials Project's own."""
EXACT_TOLERANCE = 1e-3
"""In Å, for a refined structure, whose small departures from a higher symmetry are meant."""


@dataclass(frozen=True)
class Crystal:
    """Any cell of a structure: primitive, conventional or larger."""

    vectors: np.ndarray
    points: np.ndarray
    kinds: np.ndarray
    """Equal for like sites. If `is_ordered`, their atomic numbers."""
    contents: Contents
    is_ordered: bool
    """Whether the points are all the atoms, each site wholly filled by one element."""
    tolerance: float = RELAXED_TOLERANCE
    has_known_axes: bool = True
    stated_group: int | None = None

    @classmethod
    def from_pymatgen(cls, structure: Structure) -> Self:
        """A computed structure, which is ordered."""
        if unknown := {species.symbol for species in structure.species} - NUMBER.keys():
            raise RefusalError(f"'{min(unknown)}' is not an element")
        numbers = [NUMBER[species.symbol] for species in structure.species]
        contents: Contents = dict(Counter(numbers))
        return cls(
            structure.lattice.matrix, structure.frac_coords, np.array(numbers), contents, True
        )


def formula_of(contents: Contents) -> str:
    """Occupancies such as 0.3333 are rounded thirds, not vacancies."""
    numbers = sorted((n for n in contents if contents[n] >= 1e-4), key=WRITING_ORDER.__getitem__)
    counts = [contents[number] for number in numbers]
    return write(
        numbers, [round(n) if abs(n - round(n)) < 1e-3 * n else round(n, 4) for n in counts]
    )


def row_of(crystal: Crystal, *, with_paper_cell: bool) -> dict[str, Any]:
    """The columns that describe the conventional cell, in the standard setting."""
    if len(crystal.points) > MAX_ATOMS:
        raise RefusalError(f"it has more than {MAX_ATOMS:,} atoms")
    found = find_symmetry(
        crystal.vectors, crystal.points, crystal.kinds, crystal.tolerance, ANGLE_TOLERANCE
    )
    scale = len(found.std_types) / len(crystal.points)
    cells = dict(zip(PARAMETERS, parameters_of(found.std_lattice), strict=True))
    if with_paper_cell:
        cells |= {f"paper_{n}": v for n, v in zip(PARAMETERS, _paper_cell(crystal), strict=True)}
    return {
        "cell_formula": formula_of({n: count * scale for n, count in crystal.contents.items()}),
        "space_group": int(found.number),
        "crystal_system": SYSTEM_NAMES[SYSTEM_OF_GROUP[found.number]],
        **{name: round(float(value), 4) for name, value in cells.items()},
        "standard_axes": int(crystal.has_known_axes),
        "sites": write_sites(_sites(found)) if crystal.is_ordered else None,
    }


def _sites(found: Any) -> np.ndarray:
    """One atom of each orbit in spglib's standard cell."""
    orbit_of_primitive = np.zeros(found.mapping_to_primitive.max() + 1, int)
    orbit_of_primitive[found.mapping_to_primitive] = found.crystallographic_orbits
    orbits = orbit_of_primitive[found.std_mapping_to_primitive]
    _, first, multiplicities = np.unique(orbits, return_index=True, return_counts=True)
    positions = np.round(found.std_positions[first], 6) % 1
    return np.column_stack([found.std_types[first], multiplicities, positions])


def _paper_cell(crystal: Crystal) -> tuple[float, ...]:
    from pymatgen.core import DummySpecies
    from pymatgen.symmetry.analyzer import SpacegroupAnalyzer

    species = {kind: DummySpecies("X", kind) for kind in set(crystal.kinds.tolist())}
    structure = Structure(crystal.vectors, [species[k] for k in crystal.kinds], crystal.points)
    with warnings.catch_warnings(action="ignore"):
        analyzer = SpacegroupAnalyzer(structure, crystal.tolerance, ANGLE_TOLERANCE)
        return analyzer.get_conventional_standard_structure().lattice.parameters
