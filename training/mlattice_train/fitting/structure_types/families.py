"""Compares structure types across space groups, as primitive cells without symmetry."""

from collections import defaultdict
from typing import NamedTuple

import gemmi
import numpy as np

from mlattice.model.structure_types import Orbits
from mlattice.structures.geometry import cell_of, distinct
from mlattice.structures.placement import TRUSTED_ANGLE, TRUSTED_EDGE
from mlattice_train.fitting.structure_types.alignment import Arrangement, Templates, Tolerance

SAME_STRUCTURE = Tolerance(distance=0.3, edge=0.18, angle=5.0)
"""The defaults of pymatgen's StructureMatcher."""
_NEARLY_SYMMETRIC = Tolerance(distance=0.1, edge=2 * TRUSTED_EDGE, angle=2 * TRUSTED_ANGLE + 5)
"""What spglib might take for symmetry, in a cell as far from the typical one as is trusted."""


class Kinship(NamedTuple):
    """A type's family."""

    head: int
    roles: np.ndarray  # (way, role): its role on each role of the head


def primitive(arrangement: Arrangement) -> Arrangement:
    """The same atoms in their Niggli-reduced primitive cell, in P1."""
    cell, group = gemmi.UnitCell(*cell_of(arrangement.metric)), gemmi.SpaceGroup(arrangement.group)
    reduced = gemmi.GruberVector(cell, group, track_change_of_basis=True)
    reduced.niggli_reduce(epsilon=1e-6)
    basis = np.array(reduced.change_of_basis.float_seitz())[:3, :3]
    orbits, atoms = arrangement.atoms
    atoms = atoms @ np.linalg.inv(basis).T
    kept = distinct(atoms)
    roles = arrangement.orbits.roles[orbits[kept]]
    metric = basis.T @ arrangement.metric @ basis
    return Arrangement(1, metric, Orbits(roles, np.ones(len(kept), int), atoms[kept] % 1))


def is_pseudosymmetric(group: int, cell: Arrangement) -> bool:
    """Whether this primitive cell nearly has more symmetry than `group`."""
    _, alignments = Templates([cell]).first_fit(cell, _NEARLY_SYMMETRIC)
    n_operations = sum((np.diff(found.roles) > 0).all() for found in alignments)
    return bool(n_operations > len(gemmi.SpaceGroup(group).operations().sym_ops))


def find_families(heads: dict[int, Arrangement], cells: dict[int, Arrangement]) -> list[Kinship]:
    """The family of each new type's primitive cell: that of the first head it fits, or its own."""
    templates: dict[object, Templates] = defaultdict(Templates)
    numbers: dict[object, list[int]] = defaultdict(list)

    def add_head(number: int, cell: Arrangement) -> None:
        templates[cell.signature].append(cell)
        numbers[cell.signature].append(number)

    for number, cell in heads.items():
        add_head(number, cell)
    kinships = []
    for number, cell in cells.items():
        index, alignments = templates[cell.signature].first_fit(cell, SAME_STRUCTURE)
        if not alignments:
            add_head(number, cell)
            _, alignments = Templates([cell]).first_fit(cell, SAME_STRUCTURE)
        ways = np.array(sorted({tuple(found.roles.tolist()) for found in alignments}))
        kinships.append(Kinship(numbers[cell.signature][index], ways))
    return kinships
