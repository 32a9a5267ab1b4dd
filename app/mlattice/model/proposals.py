"""From one crystal system's forest to weighted proposals for a cell.

Each neighbour proposes its own shape, and its own departure from the volume model. Its weight is
the forest's vote, reranked by how like the query it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlattice.jit import compiled
from mlattice.model import features as f
from mlattice.model.forest import ALLOWED, ANY_Z, BRANCH, LEAF, TWIN, TWIN_BOOST, Forest

VALUE_UNIT = 1 / 4096
"""Stored shapes and volume residuals are 16-bit multiples of this."""
LOG_ATOMS_UNIT = 1 / 1024

# A *sketch* is what reranking compares: a byte for each of these (feature, step, farthest
# distance that counts). Chemistry is kept so coarsely that a sketch does not name its elements.
_SKETCH = [
    (f.LOG_VOLUME, 0.03, 30),  # replaced by the cell's own log volume per atom
    (0, 0.03, 17),
    (8, 1, 1),
    (f.PATTERNS, 1, 1),
    (f.PATTERNS + 1, 1, 1),
    *[(f.IONS + i, 0.03, 1) for i in (1, 2)],
    *[(f.IONS + i, 0.04, 14) for i in (1, 2, 9, 10, 11, 12, 14)],
    *[(f.IONS + i, step, 4) for i, step in ((0, 0.03), (3, 0.1), (4, 0.2), (5, 0.05), (6, 0.08))],
    *[(f.PLACE_CHEMISTRY + 4 * place, 12, 3) for place in (0, 1, 2, 3, 5, 6, 9, 10)],
    *[(f.PLACE_CHEMISTRY + 4 * place + 1, 25, 3) for place in (0, 1, 2, 5, 6)],
]
_SKETCH_FEATURE, _SKETCH_STEP, _SKETCH_CAP = (
    np.array(column) for column in zip(*_SKETCH, strict=True)
)
SKETCH_SIZE = len(_SKETCH)
_SKETCH_SCALE = (1 / _SKETCH_CAP).astype(np.float32)

N_VOTE_CLUES = 4
N_CLUES = N_VOTE_CLUES + SKETCH_SIZE
"""A neighbour's *clues*: two log votes, two for having another space group, sketch distances."""

_BRANCH_SIZE = 1.5
_STRETCH_BIAS = 1.5
_VOTE_FLOOR = 0.003
_f32 = np.float32


class Proposals(NamedTuple):
    """What n neighbours say of one cell."""

    values: np.ndarray  # (7, n): the shape, then the log of volume over `log_volume`'s
    weights: np.ndarray  # (n,), summing to 1
    novelty: float  # how unlike the query its neighbours are
    log_volume: float  # of the cell in Å³, by the volume model alone
    rows: np.ndarray  # (n,) in the forest


@dataclass(frozen=True)
class CellForest(Forest):
    """One crystal system's forest."""

    values: np.ndarray  # (cell, 8): shape in the standard setting, volume residual, log atoms
    sketches: np.ndarray  # (cell, SKETCH_SIZE)

    def evidence(
        self, x: np.ndarray, bins: np.ndarray, log_volume: float, group: int, sort_edges: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Neighbours' rows, proposed values, clues, and log weights before reranking.

        `log_volume` is per atom. `group` is 0 when the space group is open.
        """
        only = (group or 1, group or 230, *ANY_Z)
        rows, votes = self.neighbours(bins, only, _BRANCH_SIZE)
        return rows, *_compare(
            self.values, self.sketches, self.shares, rows, votes, x, log_volume, sort_edges
        )


@compiled
def sketch(x: np.ndarray, log_volume: float) -> np.ndarray:
    """The sketch of a cell with features `x` and this log volume per atom."""
    coarse = np.empty(SKETCH_SIZE, np.uint8)
    for i in range(SKETCH_SIZE):
        value = x[_SKETCH_FEATURE[i]] if i else log_volume
        if _SKETCH_FEATURE[i] == f.IONS + 3:  # the charge balance has a sign
            value += 10
        coarse[i] = min(max(round(value / _SKETCH_STEP[i]), 0), 255)
    return coarse


@compiled
def _compare(
    stored: np.ndarray,
    sketches: np.ndarray,
    shares: np.ndarray,
    rows: np.ndarray,
    votes: np.ndarray,
    x: np.ndarray,
    log_volume: float,
    sort_edges: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = len(rows)
    own = sketch(x, log_volume)
    values = np.empty((7, n), np.float32)
    clues = np.empty((n, N_CLUES), np.float32)
    priors = np.empty(n, np.float32)
    growth = np.empty(n, np.float32)
    for i in range(n):  # only reads, so that the cache misses overlap
        row = rows[i]
        for k in range(7):
            values[k, i] = stored[row, k] * _f32(VALUE_UNIT)
        growth[i] = x[0] - stored[row, 7] * _f32(LOG_ATOMS_UNIT)
        priors[i], clues[i, 0] = shares[row], sketches[row, 0]
    for i in range(n):
        theirs, distances = sketches[rows[i]], clues[i, N_VOTE_CLUES:]
        for k in range(len(own)):
            distances[k] = min(abs(_f32(theirs[k]) - _f32(own[k])) * _SKETCH_SCALE[k], _f32(1))
    for i in range(n):
        a, b, c = values[0, i], values[1, i], values[2, i]
        if sort_edges:
            low, high = min(a, b, c), max(a, b, c)
            a, b, c = low, a + b + c - low - high, high
        # More atoms than the neighbour has lengthen its long axis most, as in a polytype.
        ea, eb = np.exp(_f32(_STRETCH_BIAS) * (a - c)), np.exp(_f32(_STRETCH_BIAS) * (b - c))
        grow = min(max(growth[i], _f32(-1)), _f32(1))
        part = grow / (ea + eb + _f32(1))
        values[0, i] = a + part * ea - grow / _f32(3)
        values[1, i] = b + part * eb - grow / _f32(3)
        values[2, i] = c + part - grow / _f32(3)
    for i in range(n):
        leaf = np.log(_f32(1) + min(votes[i, LEAF], _f32(1)) / _f32(_VOTE_FLOOR))
        other = _f32(1) - votes[i, ALLOWED]
        clues[i, 0] = leaf * votes[i, ALLOWED]
        clues[i, 1] = np.log(_f32(1) + min(votes[i, BRANCH], _f32(1)) / _f32(_VOTE_FLOOR))
        clues[i, 2], clues[i, 3] = other, other * min(leaf, _f32(4))
        if votes[i, TWIN] and not other:
            priors[i] *= TWIN_BOOST
    return values, clues, priors


@compiled
def rerank(
    clues: np.ndarray, priors: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and the weighted mean of the penalty for being unlike the query."""
    weights = np.empty(len(priors), np.float32)
    total = novelty = 0.0
    for i in range(len(priors)):
        vote = likeness = np.float32(0)
        for k in range(N_VOTE_CLUES):
            vote += clues[i, k] * coefficients[k]
        for k in range(N_VOTE_CLUES, N_CLUES):
            likeness += clues[i, k] * coefficients[k]
        weights[i] = priors[i] * np.exp(vote + likeness)
        total += weights[i]
        novelty -= weights[i] * likeness
    for i in range(len(priors)):
        weights[i] /= total
    return weights, novelty / total
