"""A shape on its lattice's own axes, which no choice of setting changes, and back.

Orthorhombic edges then ascend, and monoclinic cells are on their shortest a and c, with a ≤ c.
"""

import math

import numpy as np

from mlattice.crystal.cell import DEGREES_PER_UNIT
from mlattice.crystal.systems import CrystalSystem
from mlattice.jit import compiled

MONOCLINIC, ORTHORHOMBIC = int(CrystalSystem.MONOCLINIC), int(CrystalSystem.ORTHORHOMBIC)
_RADIANS_PER_UNIT = math.radians(DEGREES_PER_UNIT)


@compiled
def to_lattice_axes(shape: np.ndarray, system: int) -> None:
    """Put `shape` on its lattice's axes, in place."""
    if system == ORTHORHOMBIC:
        a, b, c = shape[0], shape[1], shape[2]
        low, high = min(a, b, c), max(a, b, c)
        shape[0], shape[1], shape[2] = low, a + b + c - low - high, high
    elif system == MONOCLINIC:
        _change_axes(shape, *_shortest_axes(shape))


@compiled
def to_setting_of(shape: np.ndarray, like: np.ndarray, system: int) -> None:
    """Move `shape`, in place, from its lattice's axes to the setting of a shape `like` it."""
    if system == ORTHORHOMBIC:
        edges = shape[0], shape[1], shape[2]
        a, b, c = like[0], like[1], like[2]
        shape[0] = edges[int(b < a) + int(c < a)]
        shape[1] = edges[int(a <= b) + int(c < b)]
        shape[2] = edges[int(a <= c) + int(b <= c)]
    elif system == MONOCLINIC:
        p, q, r, s = _shortest_axes(like)
        _change_axes(shape, s, -q, -r, p)  # the inverse, up to a sign


@compiled
def _shortest_axes(shape: np.ndarray) -> tuple[int, int, int, int]:
    """Gauss's reduction: the shortest axes are p a + q c and r a + s c, at an obtuse angle."""
    aa, cc, ac = _plane_metric(shape)
    p, q, r, s = 1, 0, 0, 1
    for _ in range(50):
        if aa > cc:
            aa, cc, p, q, r, s = cc, aa, r, s, p, q
        steps = round(ac / aa)
        if steps == 0:
            break
        cc, ac = cc - 2 * steps * ac + steps * steps * aa, ac - steps * aa
        r, s = r - steps * p, s - steps * q
    return (p, q, -r, -s) if ac > 0 else (p, q, r, s)


@compiled
def _plane_metric(shape: np.ndarray) -> tuple[float, float, float]:
    a, c = math.exp(float(shape[0])), math.exp(float(shape[2]))
    return a * a, c * c, a * c * math.cos(shape[4] * _RADIANS_PER_UNIT)


@compiled
def _change_axes(shape: np.ndarray, p: int, q: int, r: int, s: int) -> None:
    aa, cc, ac = _plane_metric(shape)
    new_aa = p * p * aa + 2 * p * q * ac + q * q * cc
    new_cc = r * r * aa + 2 * r * s * ac + s * s * cc
    new_ac = p * r * aa + (p * s + q * r) * ac + q * s * cc
    a, b, c = math.log(new_aa) / 2, shape[1], math.log(new_cc) / 2
    mean = (a + b + c) / 3
    shape[0], shape[1], shape[2] = a - mean, b - mean, c - mean
    shape[4] = math.acos(-abs(new_ac) / math.sqrt(new_aa * new_cc)) / _RADIANS_PER_UNIT
