"""From one crystal system's forest to weighted proposals for a cell.

Each neighbour proposes its own shape, and its own departure from the volume model. Its weight is
the forest's vote, reranked by how like the query it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlattice.jit import compiled
from mlattice.model import features as f
from mlattice.model.forest import (
    ALLOWED,
    ANY_Z,
    BRANCH,
    LEAF,
    OWN_COMPOSITION,
    OWN_COMPOSITION_BOOST,
    Forest,
)

VALUE_UNIT = 1 / 4096
"""Stored shapes and volume residuals are 16-bit multiples of this."""
LOG_ATOMS_UNIT = 1 / 1024

# A fingerprint is what reranking compares: a byte for each of these (feature, step, farthest
# distance that counts). Chemistry is kept so coarsely that it does not name its elements.
_FINGERPRINT = [
    (f.LOG_VOLUME, 0.03, 30),  # replaced by the cell's own log volume per atom
    (f.LOG_ATOMS, 0.03, 17),
    (f.N_ELEMENTS, 1, 1),
    (f.COUNTS_HASH, 1, 1),
    (f.REDUCED_COUNTS_HASH, 1, 1),
    (f.LOG_ANIONS, 0.03, 1),
    (f.LOG_CATIONS, 0.03, 1),
    (f.LOG_ANIONS, 0.04, 14),
    (f.LOG_CATIONS, 0.04, 14),
    (f.LOG_LARGE_CATIONS, 0.04, 14),
    (f.LOG_SMALL_CATIONS, 0.04, 14),
    (f.LOG_MIDDLING_CATIONS, 0.04, 14),
    (f.LARGEST_ATOMS, 0.04, 14),
    (f.LARGEST_ATOMS + 2, 0.04, 14),
    (f.ANION_FRACTION, 0.03, 4),
    (f.CHARGE_BALANCE, 0.1, 4),
    (f.CATION_CHARGE, 0.2, 4),
    (f.MEAN_CATION_RADIUS, 0.05, 4),
    (f.WIDEST_CATION_RADIUS, 0.08, 4),
    *[(f.PLACE_CHEMISTRY + 4 * place, 12, 3) for place in (0, 1, 2, 3, 5, 6, 9, 10)],
    *[(f.PLACE_CHEMISTRY + 4 * place + 1, 25, 3) for place in (0, 1, 2, 5, 6)],
]
_FINGERPRINT_FEATURE, _FINGERPRINT_STEP, _FINGERPRINT_CAP = (
    np.array(column) for column in zip(*_FINGERPRINT, strict=True)
)
FINGERPRINT_SIZE = len(_FINGERPRINT)
_FINGERPRINT_SCALE = (1 / _FINGERPRINT_CAP).astype(np.float32)

N_VOTE_TERMS = 4
N_TERMS = N_VOTE_TERMS + FINGERPRINT_SIZE
"""What reranks a neighbour: two log votes, two for another space group, fingerprint distances."""

_BRANCH_SIZE = 1.5  # compositions that each tree's branch must hold
_STRETCH_BIAS = 1.5  # how strongly extra atoms prefer the longest axis; 0 spreads them evenly
_VOTE_FLOOR = 0.003  # a vote counts as log(1 + vote / this)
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
    fingerprints: np.ndarray  # (cell, FINGERPRINT_SIZE)

    def evidence(
        self, x: np.ndarray, bins: np.ndarray, log_volume: float, group: int, sort_edges: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Neighbours' rows, proposed values, terms, and log weights before reranking.

        `log_volume` is per atom. `group` is 0 when the space group is open.
        """
        only = (group or 1, group or 230, *ANY_Z)
        rows, votes = self.neighbours(bins, only, _BRANCH_SIZE)
        return rows, *_compare(
            self.values,
            self.fingerprints,
            self.polymorph_weights,
            rows,
            votes,
            x,
            log_volume,
            sort_edges,
        )


@compiled
def fingerprint(x: np.ndarray, log_volume: float) -> np.ndarray:
    """The fingerprint of a cell with features `x` and this log volume per atom."""
    coarse = np.empty(FINGERPRINT_SIZE, np.uint8)
    for i in range(FINGERPRINT_SIZE):
        value = x[_FINGERPRINT_FEATURE[i]] if i else log_volume
        if _FINGERPRINT_FEATURE[i] == f.CHARGE_BALANCE:  # which has a sign
            value += 10
        coarse[i] = min(max(round(value / _FINGERPRINT_STEP[i]), 0), 255)
    return coarse


@compiled
def _compare(
    stored: np.ndarray,
    fingerprints: np.ndarray,
    polymorph_weights: np.ndarray,
    rows: np.ndarray,
    votes: np.ndarray,
    x: np.ndarray,
    log_volume: float,
    sort_edges: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = len(rows)
    own = fingerprint(x, log_volume)
    values = np.empty((7, n), np.float32)
    terms = np.empty((n, N_TERMS), np.float32)
    priors = np.empty(n, np.float32)
    growth = np.empty(n, np.float32)
    for i in range(n):  # only reads, so that the cache misses overlap
        row = rows[i]
        for k in range(7):
            values[k, i] = stored[row, k] * _f32(VALUE_UNIT)
        growth[i] = x[f.LOG_ATOMS] - stored[row, 7] * _f32(LOG_ATOMS_UNIT)
        priors[i], terms[i, 0] = polymorph_weights[row], fingerprints[row, 0]
    for i in range(n):
        theirs, distances = fingerprints[rows[i]], terms[i, N_VOTE_TERMS:]
        for k in range(len(own)):
            distances[k] = min(abs(_f32(theirs[k]) - _f32(own[k])) * _FINGERPRINT_SCALE[k], _f32(1))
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
        terms[i, 0] = leaf * votes[i, ALLOWED]
        terms[i, 1] = np.log(_f32(1) + min(votes[i, BRANCH], _f32(1)) / _f32(_VOTE_FLOOR))
        terms[i, 2], terms[i, 3] = other, other * min(leaf, _f32(4))
        if votes[i, OWN_COMPOSITION] and not other:
            priors[i] *= OWN_COMPOSITION_BOOST
    return values, terms, priors


@compiled
def rerank(
    terms: np.ndarray, priors: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and the weighted mean of the penalty for being unlike the query."""
    weights = np.empty(len(priors), np.float32)
    total = novelty = 0.0
    for i in range(len(priors)):
        vote = likeness = np.float32(0)
        for k in range(N_VOTE_TERMS):
            vote += terms[i, k] * coefficients[k]
        for k in range(N_VOTE_TERMS, N_TERMS):
            likeness += terms[i, k] * coefficients[k]
        weights[i] = priors[i] * np.exp(vote + likeness)
        total += weights[i]
        novelty -= weights[i] * likeness
    for i in range(len(priors)):
        weights[i] /= total
    return weights, novelty / total
