"""Lattices, and the atoms that a space group makes of each orbit."""

import math
import os
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import gemmi
import numpy as np
import spglib

LOOSE_SYMPREC, ANGLE_TOLERANCE = 0.1, 5.0
"""The Materials Project's tolerances for finding a space group, in Å and degrees."""
_SAME_POINT = 1e-5  # of an edge
_BOX_DIGITS = np.array([1 << 40, 1 << 20, 1])

os.environ.setdefault("SPGLIB_WARNING", "OFF")  # or its C code prints each attempt that it retries


def metric_of(cell: Sequence[float]) -> np.ndarray:
    """The dot products (3, 3) of the axes of a, b, c (Å), alpha, beta, gamma (degrees)."""
    a, b, c, alpha, beta, gamma = cell[:6]
    bc = b * c * math.cos(math.radians(alpha))
    ac = a * c * math.cos(math.radians(beta))
    ab = a * b * math.cos(math.radians(gamma))
    return np.array([[a * a, ab, ac], [ab, b * b, bc], [ac, bc, c * c]])


def cell_of(metric: np.ndarray) -> list[float]:
    """The six parameters that have this metric."""
    (aa, ab, ac), (_, bb, bc), (_, _, cc) = metric.tolist()
    a, b, c = math.sqrt(aa), math.sqrt(bb), math.sqrt(cc)
    cosines = (bc / (b * c), ac / (a * c), ab / (a * b))
    return [a, b, c, *(math.degrees(math.acos(cosine)) for cosine in cosines)]


def lattice_of(metric: np.ndarray) -> np.ndarray:
    """The axes as Cartesian rows, with a along x and b in the xy plane."""
    return np.linalg.cholesky(metric)


@cache
def operations(group: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotations (n, 3, 3) and translations (n, 3), with centring. The identity is first."""
    seitz = np.array([op.float_seitz() for op in gemmi.SpaceGroup(group).operations()])
    return seitz[:, :3, :3].copy(), seitz[:, :3, 3].copy()


def images_of(group: int, positions: np.ndarray) -> np.ndarray:
    """Where each operation takes each position: (position, operation, 3)."""
    rotations, translations = operations(group)
    turned = positions @ rotations.reshape(-1, 3).T
    return turned.reshape(len(positions), -1, 3) + translations


def distinct(points: np.ndarray) -> np.ndarray:
    """The indices of the points that are no earlier one, in this cell or another."""
    # Shifted, so that no simple fraction lies on the wall between two boxes.
    boxes = ((points + _SAME_POINT / math.e) % 1 / _SAME_POINT).astype(np.int64)
    return np.sort(np.unique(boxes @ _BOX_DIGITS, return_index=True)[1])


def expand(group: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orbit of every atom in the cell, and its position from 0 up to 1."""
    images = images_of(group, positions)
    kept = distinct(images.reshape(-1, 3))
    return kept // images.shape[1], images.reshape(-1, 3)[kept].round(10) % 1


def find_symmetry(metric: np.ndarray, atoms: np.ndarray, kinds: np.ndarray, symprec: float) -> Any:
    """spglib's dataset for these atoms, or None if it finds none."""
    structure: Any = (lattice_of(metric), atoms, kinds)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            return spglib.get_symmetry_dataset(structure, symprec, ANGLE_TOLERANCE)
        except spglib.SpglibError:
            return None
