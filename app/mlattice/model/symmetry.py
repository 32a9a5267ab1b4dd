"""Which space groups and cell sizes a composition may take.

A *label* is a space group and the number of reduced formulas in the cell.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import SYSTEM_OF_GROUP
from mlattice.crystal.wyckoff import LOG_OPERATIONS
from mlattice.jit import compiled
from mlattice.limits import MAX_ATOMS
from mlattice.model import network
from mlattice.model.cells import ANION, CATION, SAME_SIZE
from mlattice.model.comparison import (
    N_SHARED_TERMS,
    UNHEARD,
    Comparison,
    Queries,
    compare,
)
from mlattice.model.forest import (
    FIRST_GROUP,
    HIGHEST_Z,
    LAST_GROUP,
    MERGED,
    NOBODY,
    OWN_COMPOSITION,
    PARENT,
    READING,
    Z_STEP,
    Breadth,
    Neighbours,
)
from mlattice.model.network import Network
from mlattice.model.occupancy import ORDERED, SHARED, occupancy, worst_inferred
from mlattice.model.recall import recall

BREADTH = Breadth(neighbours=28, branch_size=6.0, outsiders=0.0)
N_OUTPUTS = 2

_BY_VOTES = network.constant(np.zeros(N_OUTPUTS))
_SYSTEMS = np.array([SYSTEM_OF_GROUP.get(group, 0) for group in range(231)])
_SPLIT_FORMULA = 0.1  # what a cell counts that does not hold whole formulas, as they were written
_LIKE_SIZE = 0.12  # with fractional counts, reduced formulas this close in log atoms share their z


class Labels(NamedTuple):
    """What k neighbours say of each of n reduced formulas."""

    groups: np.ndarray  # (n, k)
    zs: np.ndarray  # (n, k): fractional where shared sites need it; 0 where it has no say
    chances: np.ndarray  # (n, k): that its label is right, to be summed over like labels
    recalled: np.ndarray  # (n, k): whether it is a phase of this very composition

    def joined_by(self, others: np.ndarray) -> Labels:
        """With one more label each: (n, 4) of its group, z, share and whether it is a host.

        A host takes the votes for its supercells in its own group. Recall outweighs both.
        """
        groups, zs, shares, is_host = np.hsplit(others * ~self.recalled.any(axis=1)[:, None], 4)
        is_supercell = (EITHER_HAND[self.groups] == groups * is_host) & (self.zs > zs)
        return Labels(
            np.c_[self.groups, groups].astype(self.groups.dtype),
            np.c_[np.where(is_supercell, zs, self.zs), zs * (shares > 0)],
            np.c_[self.chances * (1 - shares), shares].astype(self.chances.dtype),
            np.c_[self.recalled, np.zeros(len(zs), bool)],
        )


def vote(queries: Queries, near: Neighbours, cells: np.ndarray, w: Network | None) -> Labels:
    """The labels of neighbours among `cells`. With no network, their votes weigh them."""
    kinds = np.int64, np.float64, np.float32, np.bool_
    labels = Labels(*(np.empty(near.rows.shape, kind) for kind in kinds))
    _vote(queries, near, cells, w or _BY_VOTES, labels)
    return labels


@compiled
def _vote(
    queries: Queries, near: Neighbours, cells: np.ndarray, w: Network, labels: Labels
) -> None:
    for i in range(len(near.rows)):
        seen, zs, recalled = compare_labels(queries, near, i, cells)
        weights, confidence, _, _ = network.run(np, w, seen)
        recall(cells, near.rows[i], recalled, queries.cells[i].measured, 0.0, weights, confidence)
        for j in range(len(zs)):
            labels.groups[i, j], labels.zs[i, j] = seen.groups[j], zs[j]
            labels.chances[i, j], labels.recalled[i, j] = weights[j, 0] * confidence[0], recalled[j]


@compiled
def compare_labels(
    queries: Queries, near: Neighbours, i: int, cells: np.ndarray
) -> tuple[Comparison, np.ndarray, np.ndarray]:
    """The network's inputs for query `i`, and its `Labels.zs` and `.recalled`."""
    seen = compare(queries, near, i, cells)
    query, counts, search = queries.cells[i], queries.contents.counts[i], queries.searches[i]
    rows, votes, flags, k = near.rows[i], near.votes[i], seen.flags, len(seen.priors)
    zs, recalled, labels = np.zeros(k), np.zeros(k, np.bool_), np.empty((2, k), np.int64)
    first, last, step = search[FIRST_GROUP], search[LAST_GROUP], search[Z_STEP]
    has_z = step == search[HIGHEST_Z]
    flags[_SYSTEMS[first]] = last - first < 229
    flags[7 + query.measured] = 1
    flags[9], flags[10], flags[11] = query.group > 0, query.pattern == 0, has_z
    is_known, familiar = False, -math.inf
    for j in range(k):
        if votes[j, READING] == PARENT:
            familiar = max(familiar, cells[rows[j]].familiarity)
    for j in range(k):
        labels[0, j] = labels[1, j] = -j - 1
        if rows[j] == NOBODY:
            continue
        cell, is_own = cells[rows[j]], votes[j, OWN_COMPOSITION] > 0
        z = float(step) if has_z else _z_like(query, cell, votes[j, READING] == MERGED)
        seat = occupancy(int(cell.group), counts, query, z)
        is_recalled = is_own and cell.measured == query.measured
        is_believed = is_recalled and cell.generation > 0  # a lab's own, however it is filled
        misses_step = step > 1 and abs(z / step - round(z / step)) > 1e-6
        if (
            misses_step
            or z * math.exp(query.log_atoms) > MAX_ATOMS
            or (seat < worst_inferred(query, is_recalled) and not is_believed)
        ):
            seen.priors[j] = UNHEARD
            continue
        zs[j] = z
        recalled[j] = is_own and cell.measured <= query.measured
        is_known |= is_recalled
        seen.priors[j] += UNHEARD / 2 * is_recalled
        size = round(z * 720)
        labels[0, j] = 256 * size + EITHER_HAND[cell.group]
        labels[1, j] = 256 * size + _SYSTEMS[cell.group]
        own = seen.terms[j, N_SHARED_TERMS:]
        own[_SYSTEMS[cell.group]] = 1
        own[7], own[8], own[9] = seat == ORDERED, seat >= SHARED, z == cell.z
        own[10], own[11] = math.log(z) - 1, abs(z - round(z)) > 1e-6
        own[12] = (math.log(z) + query.log_atoms - 3.3) / 1.2
        own[13] = math.log(z) - LOG_OPERATIONS[cell.group] + 1
        if votes[j, READING] == PARENT:
            own[14] = 2 * math.exp((cell.familiarity - familiar) / 2)
    for j in range(k):
        recalled[j] &= is_known  # a computed twin alone is for the network to judge
        for other in range(k):
            seen.likeness[0, j, other] = labels[0, j] == labels[0, other]
            seen.likeness[1, j, other] = labels[1, j] == labels[1, other]
    return seen, zs, recalled


@compiled
def _z_like(query: Any, cell: Any, is_merged: bool) -> float:
    """How many of the query's reduced formulas go into a cell like this one."""
    if cell.n_elements == 0 or (query.pattern and query.pattern == cell.pattern):
        return float(cell.z)
    ratio = math.exp(cell.log_atoms - query.log_atoms) * cell.z
    if query.pattern:
        # On shared sites, the atoms fill the neighbour's cell kind for kind.
        if abs(query.kinds[ANION] - cell.kinds[ANION]) < 2e-3:
            if abs(ratio - round(ratio)) < SAME_SIZE * ratio:
                return float(round(ratio))
            if is_merged:
                atoms = math.exp(query.log_atoms)
                return round(ratio * atoms) / round(atoms)
        return float(cell.z)
    if abs(cell.log_atoms - query.log_atoms) < _LIKE_SIZE:
        return float(cell.z)
    # The kind of site whose total is whole is the full one.
    anions = query.kinds[ANION] * math.exp(query.log_atoms)
    kind = ANION if anions > 0.5 and abs(anions - round(anions)) < 0.03 else CATION
    if query.kinds[kind] and cell.kinds[kind]:
        ratio *= cell.kinds[kind] / query.kinds[kind]
    places = query.kinds[kind] * math.exp(query.log_atoms)
    if is_merged and ratio < 1 and places > 0.5:  # the formula is larger than the cell
        return max(round(ratio * places), 1) / round(places)
    return float(max(round(ratio), 1))


class Tally(NamedTuple):
    """The distinct labels of n queries. The likeliest of the likeliest system and z is first."""

    labels: np.ndarray  # (n, k, 3): the group, z and chance; the others by falling chance
    counts: np.ndarray  # (n,): how many labels there are
    firsts: np.ndarray  # (n,): the chance of the first one's system and z together


def tally(labels: Labels, units: np.ndarray) -> Tally:
    """Sum like labels. A z that is no multiple of the query's `units` counts for less."""
    return Tally(*_tally(labels.groups, labels.zs, labels.chances, units))


@compiled
def _tally(
    groups: np.ndarray, zs: np.ndarray, chances: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, k = groups.shape
    result, counts, firsts = np.zeros((n, k, 3)), np.zeros(n, np.int64), np.zeros(n)
    for i in range(n):
        own, total, kept = np.zeros(k), 1e-12, 1e-12
        for j in range(k):
            if zs[i, j]:
                own[j] = (chances[i, j] + 1e-12) * (_SPLIT_FORMULA if zs[i, j] % units[i] else 1.0)
                total, kept = total + chances[i, j], kept + own[j]
        of_label, of_system, best = np.zeros(k), np.zeros(k), 0
        for j in range(k):
            is_heaviest = own[j] > 0
            for other in range(k if own[j] else 0):
                if (
                    zs[i, other] == zs[i, j]
                    and _SYSTEMS[groups[i, other]] == _SYSTEMS[groups[i, j]]
                ):
                    of_system[j] += own[other] * total / kept
                    if EITHER_HAND[groups[i, other]] == EITHER_HAND[groups[i, j]]:
                        of_label[j] += own[other] * total / kept
                        is_heaviest &= (own[other], -other) <= (own[j], -j)
            of_label[j] *= is_heaviest
            if (of_system[j], of_label[j]) > (of_system[best], of_label[best]):
                best = j
        firsts[i] = of_system[best]
        while of_label[best]:
            label = result[i, counts[i]]
            label[0], label[1], label[2] = groups[i, best], zs[i, best], of_label[best]
            counts[i], of_label[best] = counts[i] + 1, 0
            for j in range(k):
                best = j if of_label[j] > of_label[best] else best
    return result, counts, firsts
