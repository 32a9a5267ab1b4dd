"""Sets each neighbour beside its query, as the numbers that the network reads."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.wyckoff import LOG_OPERATIONS
from mlattice.jit import compiled
from mlattice.model.cells import ANION, CODE_SIZE, HYDROGEN, N_CLASSES, N_SLOTS, SAME_SIZE
from mlattice.model.features import Contents
from mlattice.model.forest import (
    BRANCH,
    FIRST_GROUP,
    IS_MEASURED,
    LAST_GROUP,
    LEAF,
    MERGED,
    NEAR_PARENT,
    NOBODY,
    PARENT,
    READING,
    Neighbours,
)
from mlattice.model.structure_types import NO_TYPE

N_SHARED_TERMS, N_TERMS = 26, 42
"""`compare` fills the first terms of a neighbour. The others are each forest's own."""
N_PAIRS = 6
"""Elements of the query and of a neighbour are matched in at most this many pairs."""
_PAIR_CLASS, _PAIR_COUNTS = N_SLOTS, N_SLOTS + N_CLASSES
PAIR_SIZE = _PAIR_COUNTS + 4
N_FLAGS = 16

UNHEARD = -40.0
"""The log prior of a neighbour that gets no weight from the network."""
_VOTE_FLOOR = 0.01  # a vote counts as log(1 + vote / this)
_OUTSIDER = 0.25  # what a leaf's vote counts for the prior of a cell that is not allowed


class Queries(NamedTuple):
    """n compositions or cells to find neighbours for."""

    contents: Contents
    features: np.ndarray  # (n, feature)
    bins: np.ndarray  # (n, feature)
    cells: np.ndarray  # (n,) of `cells.CELL`, with what is known of each
    slots: np.ndarray  # (n, slot): the atomic number in each of the record's slots
    searches: np.ndarray  # (n, field) of `forest.Search`

    def take(self, rows: Sequence[int] | np.ndarray) -> Queries:
        """These queries alone, in this order."""
        index = np.asarray(rows)
        return Queries(self.contents.take(index), *(one.take(index, axis=0) for one in self[1:]))

    def asking(self, searches: np.ndarray) -> Queries:
        """The same contents with other searches. Their records change to match, in place."""
        first = searches[:, FIRST_GROUP]
        self.cells["measured"] = searches[:, IS_MEASURED]
        self.cells["group"] = first * (searches[:, LAST_GROUP] == first)
        return self._replace(searches=searches)


class Comparison(NamedTuple):
    """A query beside its k neighbours."""

    features: np.ndarray  # (feature,)
    flags: np.ndarray  # (flag,): what the query asks
    elements: np.ndarray  # (slot,)
    amounts: np.ndarray  # (slot, 2): the atomic fraction and the log count
    priors: np.ndarray  # (k,): log weights, from the votes alone
    groups: np.ndarray  # (k,)
    terms: np.ndarray  # (k, term)
    codes: np.ndarray  # (k, code)
    pairs: np.ndarray  # (pair × k, PAIR_SIZE)
    likeness: np.ndarray  # (2, k, k): two senses in which neighbours propose the same


@compiled
def compare(queries: Queries, near: Neighbours, i: int, cells: np.ndarray) -> Comparison:
    """All that both forests share. `flags`, `terms` and `likeness` are theirs to finish."""
    query, rows, votes = queries.cells[i], near.rows[i], near.votes[i]
    k = len(rows)
    amounts, overlaps = np.zeros((N_SLOTS, 2), np.float32), np.zeros((2 * N_SLOTS, 3), np.float32)
    priors, groups = np.empty(k, np.float32), np.empty(k, np.int64)
    terms, codes = np.zeros((k, N_TERMS), np.float32), np.zeros((k, CODE_SIZE), np.float32)
    pairs = np.zeros((N_PAIRS * k, PAIR_SIZE), np.float32)
    for slot in range(min(query.n_elements, N_SLOTS)):
        amounts[slot, 0] = query.fractions[slot]
        amounts[slot, 1] = math.log1p(query.fractions[slot] * math.exp(query.log_atoms)) / 3
    for j in range(k):  # reads both ends of each record ahead, so that cache misses overlap
        groups[j], codes[j, 0] = cells[rows[j]].group, cells[rows[j]].code[0]
    for j in range(k):
        if rows[j] == NOBODY:
            priors[j], groups[j], codes[j, 0] = UNHEARD, 0, 0
            continue
        cell, vote = cells[rows[j]], votes[j]
        leaf = vote[LEAF] * (1.0 if vote[BRANCH] else _OUTSIDER)
        priors[j] = math.log(cell.weights[query.measured] * (leaf + vote[BRANCH]) + 1e-6)
        for place in range(CODE_SIZE):
            codes[j, place] = cell.code[place] * np.float32(1 / 127)
        n_pairs = _match(query, cell, overlaps)
        _write_pairs(query, cell, overlaps[:n_pairs], pairs[j::k])
        _write_terms(query, cell, vote, n_pairs, terms[j])
    flags, likeness = np.zeros(N_FLAGS, np.float32), np.zeros((2, k, k), np.float32)
    features, elements = queries.features[i], queries.slots[i]
    return Comparison(
        features, flags, elements, amounts, priors, groups, terms, codes, pairs, likeness
    )


@compiled
def _match(query: Any, cell: Any, overlaps: np.ndarray) -> int:
    """Fill `overlaps` with a slot of each and the atomic fraction that they share; count them.

    With one stoichiometry, elements pair by count and then by Mendeleev number. Otherwise both
    lie side by side in Mendeleev order, which takes fractional counts as they come.
    """
    mine, theirs = min(query.n_elements, N_SLOTS), min(cell.n_elements, N_SLOTS)
    if query.pattern and query.pattern == cell.pattern and query.n_elements <= N_SLOTS:
        taken = n = 0
        for own in range(mine):
            for other in range(theirs):
                gap = abs(query.fractions[own] - cell.fractions[other])
                if gap < 5e-4 and not taken >> other & 1:
                    overlaps[n, 0], overlaps[n, 1], overlaps[n, 2] = (
                        own,
                        other,
                        query.fractions[own],
                    )
                    taken, n = taken | 1 << other, n + 1
                    break
        return n
    own = other = n = 0
    own_left, other_left = query.fractions[0], cell.fractions[0]
    while own < mine and other < theirs:
        shared = min(own_left, other_left)
        if shared > 1e-3:
            overlaps[n, 0], overlaps[n, 1], overlaps[n, 2] = own, other, shared
            n += 1
        own_left, other_left = own_left - shared, other_left - shared
        if own_left <= 0:
            own += 1
            own_left = query.fractions[min(own, N_SLOTS - 1)]
        if other_left <= 0:
            other += 1
            other_left = cell.fractions[min(other, N_SLOTS - 1)]
    return n


@compiled
def _write_pairs(query: Any, cell: Any, overlaps: np.ndarray, pairs: np.ndarray) -> None:
    """The largest overlaps, each scaled by its root, so that a plain sum pools them by size."""
    growth = math.exp(query.log_atoms - cell.log_atoms)
    for place in range(min(len(overlaps), N_PAIRS)):
        largest = 0
        for i in range(len(overlaps)):
            largest = i if overlaps[i, 2] > overlaps[largest, 2] else largest
        own, other, shared = (
            int(overlaps[largest, 0]),
            int(overlaps[largest, 1]),
            overlaps[largest, 2],
        )
        overlaps[largest, 2] = 0
        pair, size = pairs[place], math.sqrt(shared)
        ratio = growth * query.fractions[own] / cell.fractions[other]
        pair[own] = pair[_PAIR_CLASS + cell.classes[other]] = size
        pair[_PAIR_COUNTS] = size * (1 - shared / query.fractions[own])
        pair[_PAIR_COUNTS + 1] = size * (1 - shared / cell.fractions[other])
        pair[_PAIR_COUNTS + 2] = size * 2 * (ratio - 1) / (ratio + 1)
        pair[_PAIR_COUNTS + 3] = size * (abs(ratio - 1) > 0.02)


@compiled
def _write_terms(query: Any, cell: Any, vote: np.ndarray, n_pairs: int, terms: np.ndarray) -> None:
    growth = query.log_atoms - cell.log_atoms
    anions = query.kinds[ANION] - cell.kinds[ANION]
    is_computed = 1 - cell.measured
    values = (
        math.log1p(vote[LEAF] / _VOTE_FLOOR) / 3,
        math.log1p(vote[BRANCH] / _VOTE_FLOOR) / 3,
        math.log(cell.weights[query.measured] + 1e-3) / 3,
        1.0 * (vote[BRANCH] == 0),
        1.0 * (vote[READING] == MERGED),
        1.0 * (cell.fingerprint == query.fingerprint and cell.measured < query.measured),
        1.0 * cell.measured,
        1.0 * cell.confirmed * cell.measured,
        1.0 * cell.confirmed * is_computed,
        2.0 * math.sqrt(min(cell.e_hull, 0.5)),
        1.0 * (cell.e_hull < 1e-3) * is_computed,
        1.0 * (cell.type != NO_TYPE),
        1.0 * (cell.pattern == 0),
        1.0 * (cell.pattern == query.pattern and cell.pattern > 0),
        1.0 * min(max(growth, -2.0), 2.0),
        1.0 * min(max(8 * growth, -1.0), 1.0),
        1.0 * (abs(growth) < SAME_SIZE),
        0.5 * (1.0 * query.n_elements - cell.n_elements),
        1.0 * min(max(8 * anions, -1.5), 1.5),
        1.0 * (abs(anions) < 2e-3),
        4.0 * (query.kinds[HYDROGEN] - cell.kinds[HYDROGEN]),
        0.5 * (1.0 * n_pairs - max(query.n_elements, cell.n_elements)),
        (LOG_OPERATIONS[cell.group] - 2.5) / 1.5,
        math.log(cell.z) - 1.0,
        1.0 * (vote[READING] >= NEAR_PARENT),
        1.0 * (vote[READING] == PARENT),
    )
    for place in range(N_SHARED_TERMS):
        terms[place] = values[place]
