"""Cells in the standard setting, by spglib, so that they match the computed cells."""

import warnings
from collections.abc import Sequence
from typing import Any

import gemmi
import numpy as np
import spglib

from mlattice.errors import RefusalError
from mlattice_train.settings import Operations

_GENERAL_POSITIONS = np.array(
    [[0.1137, 0.2719, 0.3971], [0.4193, 0.0677, 0.1831], [0.3119, 0.4421, 0.0733]]
)


def vectors_of(cell: Sequence[float]) -> np.ndarray:
    """The edges as rows, with a along x."""
    return np.array(gemmi.UnitCell(*cell).orth.mat.tolist()).T


def parameters_of(vectors: np.ndarray) -> list[float]:
    """a, b, c, alpha, beta and gamma."""
    edges = np.linalg.norm(vectors, axis=1)
    units = vectors / edges[:, None]
    cosines = (units[[1, 0, 0]] * units[[2, 2, 1]]).sum(axis=1)
    return np.round([*edges, *np.degrees(np.arccos(cosines))], 8).tolist()


def images_of(points: np.ndarray, operations: Operations) -> np.ndarray:
    """Where each operation takes each point: (point, operation, 3), inside the cell."""
    rotations, translations = operations
    return (np.einsum("oij,pj->poi", rotations, points) + translations) % 1


def markers_of(operations: Operations) -> tuple[np.ndarray, np.ndarray]:
    """The points and kinds of made-up atoms that have this symmetry and no more."""
    images = images_of(_GENERAL_POSITIONS, operations)
    return images.reshape(-1, 3), np.repeat(np.arange(len(images)), images.shape[1])


def find_symmetry(
    vectors: np.ndarray,
    points: np.ndarray,
    kinds: np.ndarray,
    tolerance: float,
    angle_tolerance: float = -1,
) -> Any:
    """spglib's dataset, at a tolerance in Å."""
    atoms: Any = (vectors, points, kinds)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            found = spglib.get_symmetry_dataset(atoms, tolerance, angle_tolerance)
    except spglib.SpglibError:
        found = None
    if found is None:
        raise RefusalError("No symmetry could be found: atoms overlap, or the cell is nearly flat.")
    return found


def standard_cell(cell: Sequence[float], operations: Operations) -> tuple[int, list[float], float]:
    """The group of these operations, its standard cell, and that cell's size over this one's."""
    points, kinds = markers_of(operations)
    found = find_symmetry(vectors_of(cell), points, kinds, 1e-5)
    return found.number, parameters_of(found.std_lattice), len(found.std_types) / len(kinds)
