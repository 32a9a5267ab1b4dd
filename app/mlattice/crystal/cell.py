"""Cell geometry: between six parameters, and a size and a shape.

A *shape* is six numbers: the logs of the three edges less their mean, and the three angles in
hundreds of degrees. On that scale 5% of an edge and 5° of an angle are about the same distance.
"""

import math
from collections.abc import Sequence

import numpy as np

from mlattice.crystal.systems import CrystalSystem
from mlattice.jit import compiled

DEGREES_PER_UNIT = 100.0
HIT_EDGE, HIT_ANGLE = 0.05, 5.0
"""A cell is a hit when each edge is within this share, and each angle within these degrees."""
SHORTEST_EDGE = 2.0
"""In Å. Only chains of the smallest atoms repeat sooner than 2.3 Å, and none this soon."""

_TRICLINIC, _MONOCLINIC, _, _TETRAGONAL, _TRIGONAL, _HEXAGONAL, _CUBIC = map(int, CrystalSystem)


@compiled
def volume_of(cell: np.ndarray) -> float:
    """The volume in Å³ of a, b, c (Å), alpha, beta, gamma (degrees); 0 if no such cell exists."""
    x = math.cos(math.radians(cell[3]))
    y = math.cos(math.radians(cell[4]))
    z = math.cos(math.radians(cell[5]))
    squared = 1 - x * x - y * y - z * z + 2 * x * y * z
    return cell[0] * cell[1] * cell[2] * math.sqrt(max(squared, 0.0))


@compiled
def impose_system(cell: np.ndarray, system: int) -> None:
    """Give `cell`, in place, the system's exact equalities and fixed angles."""
    if system == _CUBIC:
        cell[0] = cell[1] = cell[2] = (cell[0] + cell[1] + cell[2]) / 3
    elif system >= _TETRAGONAL:
        cell[0] = cell[1] = (cell[0] + cell[1]) / 2
    if system != _TRICLINIC:
        cell[3] = 90.0
        cell[4] = max(cell[4], 180 - cell[4]) if system == _MONOCLINIC else 90.0
        cell[5] = 120.0 if _TRIGONAL <= system <= _HEXAGONAL else 90.0


@compiled
def build_cell(shape: np.ndarray, volume: float, system: int) -> np.ndarray:
    """The six parameters, to four decimals, of this shape at this size; then their own volume."""
    cell = np.empty(7)
    for axis in range(3):
        cell[axis] = math.exp(shape[axis])
        cell[axis + 3] = shape[axis + 3] * DEGREES_PER_UNIT
    impose_system(cell, system)
    scale = (volume / volume_of(cell)) ** (1 / 3)
    for axis in range(6):
        cell[axis] = np.rint(cell[axis] * (scale if axis < 3 else 1.0) * 1e4) / 1e4
    cell[6] = volume_of(cell)
    return cell


def shapes_of(cells: np.ndarray) -> np.ndarray:
    """The shapes (n, 6) of cells (n, 6)."""
    shapes, logs = cells[:, :6] / DEGREES_PER_UNIT, np.log(cells[:, :3])
    shapes[:, :3] = logs - logs.sum(axis=1, keepdims=True) / 3
    return shapes


def is_hit(cell: Sequence[float], true: Sequence[float]) -> bool:
    """Whether `cell` is within the hit tolerances of `true`, axis by axis."""
    for axis in range(3):
        edge, angle = abs(cell[axis] - true[axis]), abs(cell[axis + 3] - true[axis + 3])
        if edge > HIT_EDGE * true[axis] or angle > HIT_ANGLE:
            return False
    return True


def without_setting(cell: Sequence[float], system: int) -> list[float]:
    """The cell as given when no space group fixes its axes: orthorhombic edges ascend."""
    if system == CrystalSystem.ORTHORHOMBIC:
        return [*sorted(cell[:3]), *cell[3:]]
    return list(cell)
