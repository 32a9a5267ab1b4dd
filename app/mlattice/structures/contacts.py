"""Finds atoms that are too close for their radii, and which way would part them."""

import math
from functools import cache

import gemmi
import numpy as np

from mlattice.jit import compiled
from mlattice.structures.crystal import Species
from mlattice.structures.geometry import operations

_SMALLEST_RADIUS = 0.5
"""In Å. With its own 0.31 Å, hydrogen could come far closer than it does in H₂."""


@cache
def _covalent_radius(symbol: str) -> float:
    return max(gemmi.Element(symbol).covalent_r, _SMALLEST_RADIUS)


def radius_of(species: Species) -> float:
    """The mean covalent radius on a site, in Å (Cordero et al. 2008, as gemmi gives them)."""
    total = sum(_covalent_radius(symbol) * share for symbol, share in species.items())
    return total / sum(species.values())


def contacts(
    group: int, metric: np.ndarray, positions: np.ndarray, radii: np.ndarray, wanted: float
) -> tuple[float, np.ndarray]:
    """The least ratio of a distance to the sum of two radii, up to 1; and a move for each orbit.

    The moves (orbit, 3) part the atoms whose ratio is under `wanted`. They add up the pushes
    from all sides, so they have the symmetry of each site and keep it on its Wyckoff position.
    """
    moves = np.zeros((len(positions), 3))
    return _contacts(*operations(group), metric, positions, radii, wanted, moves), moves


@compiled
def _contacts(
    rotations: np.ndarray,
    translations: np.ndarray,
    metric: np.ndarray,
    positions: np.ndarray,
    radii: np.ndarray,
    wanted: float,
    moves: np.ndarray,
) -> float:
    aa, bb, cc = metric[0, 0], metric[1, 1], metric[2, 2]
    ab, ac, bc = metric[0, 1], metric[0, 2], metric[1, 2]
    determinant = aa * (bb * cc - bc * bc) - ab * (ab * cc - bc * ac) + ac * (ab * bc - bb * ac)
    # The most that each coordinate can change in 1 Å.
    per_a = math.sqrt((bb * cc - bc * bc) / determinant)
    per_b = math.sqrt((aa * cc - ac * ac) / determinant)
    per_c = math.sqrt((aa * bb - ab * ab) / determinant)
    least = 1.0
    images = np.empty((len(rotations), 3))
    for other in range(len(positions)):
        n_images = _orbit(rotations, translations, positions[other], images)
        for own in range(len(positions)):
            touching = radii[own] + radii[other]
            for image in range(n_images):
                reach = touching * max(least, wanted)
                u = positions[own, 0] - images[image, 0]
                v = positions[own, 1] - images[image, 1]
                w = positions[own, 2] - images[image, 2]
                for i in range(math.ceil(u - reach * per_a), math.ceil(u + reach * per_a)):
                    for j in range(math.ceil(v - reach * per_b), math.ceil(v + reach * per_b)):
                        for k in range(math.ceil(w - reach * per_c), math.ceil(w + reach * per_c)):
                            x, y, z = u - i, v - j, w - k
                            square = aa * x * x + bb * y * y + cc * z * z
                            square += 2 * (ab * x * y + ac * x * z + bc * y * z)
                            if own == other and image == 0 and not (i or j or k):
                                continue
                            ratio = math.sqrt(square) / touching
                            least = min(least, ratio)
                            if 0 < ratio < wanted:
                                push = (wanted / ratio - 1) / 2
                                moves[own, 0] += push * x
                                moves[own, 1] += push * y
                                moves[own, 2] += push * z
    return least


@compiled
def _orbit(
    rotations: np.ndarray, translations: np.ndarray, position: np.ndarray, images: np.ndarray
) -> int:
    """Put the distinct images of `position` at the start of `images`, and count them."""
    n = 0
    for operation in range(len(rotations)):
        for i in range(3):
            images[n, i] = translations[operation, i]
            for j in range(3):
                images[n, i] += rotations[operation, i, j] * position[j]
        for earlier in range(n):
            gap = 0.0
            for i in range(3):
                offset = images[n, i] - images[earlier, i]
                gap += abs(offset - np.rint(offset))
            if gap < 1e-6:
                break
        else:
            n += 1
    return n
