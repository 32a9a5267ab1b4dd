"""What weighted proposals agree on: one centre, its spread, and the distinct clusters.

`values` is always (7, n): a shape and a log volume residual for each of n proposals.
"""

import math

import numpy as np

from mlattice.jit import compiled

VOLUME, CLUSTER_WEIGHT = 6, 7
"""Where the volume follows the six numbers of a shape, and a cluster's weight follows that."""
CLUSTER_RADIUS = 0.05  # the tolerance of a hit, in shape units
_STEPS = 12  # of Weiszfeld's iteration for the median
_SHAPE_SOFTNESS, _VOLUME_SOFTNESS = 0.01, 0.02  # within these, the median acts as a mean
_SPREAD_FLOOR = 0.002  # added to each distance, so that a lone proposal has a finite log spread
_TYPE_RADIUS = 0.15  # the distance between shapes at which `favour_type` halves a weight


@compiled
def _squared_distances(values: np.ndarray, point: np.ndarray, n_axes: int, out: np.ndarray) -> None:
    out[:] = 0
    for k in range(n_axes):
        for i in range(len(out)):
            out[i] += (values[k, i] - point[k]) ** 2


@compiled
def centre(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The softened geometric median of the shapes, and the softened median of the volumes.

    Medians settle on the leading structure type. This one is a weighted mean of the proposals,
    so its angles always make a possible cell.
    """
    n = len(weights)
    point = np.empty(7, np.float32)
    distances = np.empty(n, np.float32)
    pulls = np.empty((2, n), np.float32)
    for i in range(n):
        pulls[0, i] = pulls[1, i] = weights[i]
    for _ in range(_STEPS):
        for k in range(7):
            total = moment = np.float32(0)
            for i in range(n):
                total += pulls[k // 6, i]
                moment += pulls[k // 6, i] * values[k, i]
            point[k] = moment / total
        _squared_distances(values, point, 6, distances)
        for i in range(n):
            pulls[0, i] = weights[i] / np.sqrt(distances[i] + np.float32(_SHAPE_SOFTNESS**2))
            gap = values[VOLUME, i] - point[VOLUME]
            pulls[1, i] = weights[i] / np.sqrt(gap * gap + np.float32(_VOLUME_SOFTNESS**2))
    return point


@compiled
def spreads(values: np.ndarray, weights: np.ndarray, point: np.ndarray) -> np.ndarray:
    """(7, 3): how far proposals lie from `point`, for each log edge, angle and the log volume.

    The columns are the logs of three means of the distance: harmonic, arithmetic and quadratic.
    """
    result = np.empty((7, 3))
    for k in range(7):
        size = np.float32(1 / 3 if k < 3 else 0)
        inverse = plain = squared = np.float32(0)
        for i in range(len(weights)):
            gap = abs(values[k, i] - point[k] + size * (values[VOLUME, i] - point[VOLUME]))
            gap += np.float32(_SPREAD_FLOOR)
            inverse += weights[i] / gap
            plain += weights[i] * gap
            squared += weights[i] * gap * gap
        result[k, 0], result[k, 1] = -math.log(inverse), math.log(plain)
        result[k, 2] = math.log(squared) / 2
    return result


@compiled
def favour_type(values: np.ndarray, weights: np.ndarray, point: np.ndarray) -> np.ndarray:
    """`weights`, moved towards the proposals of the structure type at `point`."""
    favoured = np.empty(len(weights), np.float32)
    _squared_distances(values, point, 6, favoured)
    for i in range(len(weights)):
        favoured[i] = weights[i] / (1 + (favoured[i] / _TYPE_RADIUS**2) ** 2)
    return favoured


@compiled
def clusters(values: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """(m, 8): the centre and then the weight of up to `most` clusters, taken greedily."""
    n = len(weights)
    cells = np.empty((6, n), np.float32)  # log edges with the volume in them, and angles
    left = np.empty(n, np.float32)
    for i in range(n):
        left[i] = weights[i]
        for k in range(6):
            cells[k, i] = values[k, i] + (values[VOLUME, i] / 3 if k < 3 else 0)
    gaps = np.empty(n, np.float32)
    members = np.empty(n, np.float32)
    result = np.empty((most, 8), np.float32)

    def measure_from(seed: int) -> None:
        gaps[:] = 0
        for k in range(6):
            for i in range(n):
                gaps[i] = max(gaps[i], abs(cells[k, i] - cells[k, seed]))

    for found in range(most):
        heaviest = np.float32(0)
        for i in range(n):
            heaviest = max(heaviest, left[i])
        if heaviest == 0:
            return result[:found]
        best, densest = 0, np.float32(0)
        for seed in range(n):
            if left[seed] * 2 >= heaviest:
                measure_from(seed)
                density = np.float32(0)
                for i in range(n):
                    density += left[i] * max(np.float32(1.5 * CLUSTER_RADIUS) - gaps[i], 0)
                if density > densest:
                    best, densest = seed, density
        measure_from(best)
        result[found, CLUSTER_WEIGHT] = 0
        for i in range(n):
            members[i] = left[i] * (gaps[i] <= CLUSTER_RADIUS)
            left[i] -= members[i]
            result[found, CLUSTER_WEIGHT] += members[i]
        point = centre(values, members)
        for k in range(7):
            result[found, k] = point[k]
    return result
