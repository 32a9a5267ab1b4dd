"""A space group's normalizer: the other axes and origins on which its operations read the same."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.structures.geometry import operations

_TWELFTHS = 12  # every translation of the standard settings, and every origin shift, is in these


class Normalizer(NamedTuple):
    """The maps x → basis @ x + shift, less those that differ by an operation of the group."""

    bases: np.ndarray  # (basis, 3, 3), the identity first
    shifts: np.ndarray  # (basis, shift, 3)
    is_polar: np.ndarray  # (3,): whether the origin may lie anywhere along an axis


@cache
def _unimodular(system: int) -> np.ndarray:
    """The changes of basis that can turn one short-edged cell into another, simplest first."""
    if system == CrystalSystem.MONOCLINIC:
        # To keep a centring or a glide, an axis may have to gain twice the other.
        entries = product(range(-2, 3), repeat=4)
        bases = np.array([[p, 0, q, 0, b, 0, r, 0, s] for p, q, r, s in entries for b in (1, -1)])
    else:
        bases = np.array(list(product((1, 0, -1), repeat=9)))
    bases = bases.reshape(-1, 3, 3)
    bases = bases[np.abs(np.linalg.det(bases)).round() == 1]
    return bases[np.abs(bases - np.eye(3)).sum(axis=(1, 2)).argsort(kind="stable")]


def _codes(translations: np.ndarray) -> np.ndarray:
    """One number for each translation, in twelfths, whatever whole edges it holds."""
    return translations % _TWELFTHS @ _TWELFTHS ** np.arange(3)


def _matrix_codes(matrices: np.ndarray) -> np.ndarray:
    """One number for each small whole matrix."""
    return matrices.reshape(*matrices.shape[:-2], 9) @ 64 ** np.arange(9)


def _point_bases(system: int, rotations: np.ndarray) -> np.ndarray:
    """The bases on which these rotations read the same, less those that are one of them apart."""
    bases, codes = _unimodular(system), _matrix_codes(rotations)
    inverses = np.linalg.inv(bases).round().astype(int)
    for rotation in rotations:
        keeps = np.isin(_matrix_codes(bases @ rotation @ inverses), codes)
        bases, inverses = bases[keeps], inverses[keeps]
    cosets = _matrix_codes(rotations @ bases[:, None]).min(axis=1)
    return bases[np.sort(np.unique(cosets, return_index=True)[1])]


@cache
def normalizer(group: int) -> Normalizer:
    """The normalizer of a group in its standard setting."""
    rotations = operations(group)[0].astype(int)
    translations = (operations(group)[1] * _TWELFTHS).round().astype(int)
    centrings = translations[(rotations == np.eye(3)).all(axis=(1, 2))]
    allowed: dict[bytes, np.ndarray] = {}  # for each rotation, which translations go with it
    for rotation, code in zip(rotations, _codes(translations), strict=True):
        allowed.setdefault(rotation.tobytes(), np.zeros(_TWELFTHS**3, bool))[code] = True
    is_polar = (rotations == np.eye(3)).all(axis=(0, 1))
    grid = np.array(list(product(*(range(1 if polar else _TWELFTHS) for polar in is_polar))))
    grid = grid[_codes(grid) == _codes(grid[:, None] + centrings * ~is_polar).min(axis=1)]

    bases, shifts = [], []
    for basis in _point_bases(SYSTEM_OF_GROUP[group], np.unique(rotations, axis=0)):
        origins, turned = grid, basis @ rotations @ np.linalg.inv(basis).round().astype(int)
        for rotation, translation in zip(turned[1:], translations[1:], strict=True):
            moved = basis @ translation + origins - origins @ rotation.T
            origins = origins[allowed[rotation.tobytes()][_codes(moved)]]
        if len(origins):
            bases.append(basis)
            shifts.append(origins / _TWELFTHS)
    return Normalizer(np.array(bases, np.float64), np.array(shifts), is_polar)
