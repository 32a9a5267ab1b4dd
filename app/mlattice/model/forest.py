"""Forests whose leaves keep their training cells: a query gets weighted neighbours, not a mean.

The mean of two structure types is a cell that does not exist.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlattice.jit import compiled
from mlattice.limits import MAX_ATOMS
from mlattice.model.trees import ROW_SHIFT, STRIDE, walk

# Columns of a neighbour's votes. The first two count per composition, before its polymorphs
# share them out.
LEAF, BRANCH, TWIN, ALLOWED = range(4)
TWIN_BOOST = 10.0
"""Cells in every tree's leaf have the query's own composition, or as good as: they lead."""

_LEVELS = 32  # how many ancestors of a leaf are remembered
_REACHES = (
    128,
    4096,
)  # the largest branch searched for an allowed cell: first, and if none is found
_MOST_BALLOTS = 32768
_TABLE = 2048
_FAINTEST = 0.004  # neighbours with a smaller part of the vote are dropped


Restriction = tuple[int, int, int, int]
"""Which training cells count: the first and last space group, what z is a multiple of, its most."""
ANY_Z = (1, MAX_ATOMS + 1)


@dataclass(frozen=True)
class Forest:
    """Extra trees over training cells. The arrays after `slots` have a row for each cell."""

    slots: np.ndarray  # (tree, slot): see `trees`
    groups: np.ndarray  # space-group numbers
    zs: np.ndarray  # reduced formulas in the cell
    shares: np.ndarray  # its part among the polymorphs of its composition; the stable one leads

    def neighbours(
        self, bins: np.ndarray, only: Restriction, branch_size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n,) of the cells near `bins`, and their votes (n, 4).

        Each tree votes for its leaf, and for the smallest branch around it that holds
        `branch_size` allowed compositions. A leaf with no allowed cell votes for what it has.
        """
        for reach in _REACHES:
            ballots = _ballots(
                self.slots, self.groups, self.zs, self.shares, bins, only, branch_size, reach
            )
            rows, votes, any_allowed = _count(*ballots, self.shares, len(self.slots))
            if any_allowed:
                break
        return rows, votes


@compiled
def _ballots(
    slots: np.ndarray,
    groups: np.ndarray,
    zs: np.ndarray,
    shares: np.ndarray,
    bins: np.ndarray,
    only: Restriction,
    branch_size: float,
    reach: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each tree votes for, and its `LEAF` and `BRANCH` vote for each."""
    n_trees = len(slots)
    path = np.empty((_LEVELS, n_trees, 2), np.int32)
    leaves, depths = walk(slots, bins, path)
    rows = np.empty(_MOST_BALLOTS, np.uint32)
    votes = np.empty((_MOST_BALLOTS, 2), np.float32)
    first_group, last_group, z_step, highest_z = only
    any_group, any_z = last_group - first_group == 229, z_step == 1 and highest_z > MAX_ATOMS

    def is_allowed(row: Any) -> bool:
        return (any_group or first_group <= groups[row] <= last_group) and (
            any_z or (zs[row] <= highest_z and (z_step == 1 or zs[row] % z_step == 0))
        )

    for tree in range(n_trees):  # fetches each leaf ahead, so that the cache misses overlap
        votes[tree, 0] = shares[slots[tree, leaves[tree]] >> ROW_SHIFT]
    n, most = 0, _MOST_BALLOTS // n_trees
    for tree in range(n_trees):
        first, full = n, n + most
        depth = depths[tree]
        start, end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
        leaf_share = 0.0
        for anything in (False, True):
            for item in range(start, end):
                row = np.uint32(slots[tree, item] >> ROW_SHIFT)
                if n < full and (anything or is_allowed(row)):
                    rows[n] = row
                    n += 1
                    leaf_share += shares[row]
            if n > first:
                break
        past_leaf, first_allowed = n, n if anything else first
        branch_share = 0.0 if anything else leaf_share
        while branch_share < branch_size and depth > max(0, depths[tree] - _LEVELS + 2 * STRIDE):
            depth -= 1
            wider_start, wider_end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
            if wider_end - wider_start > (reach if n == first_allowed else 4 * branch_size + 2):
                break
            for item in range(wider_start, start) if wider_start < start else range(end, wider_end):
                row = np.uint32(slots[tree, item] >> ROW_SHIFT)
                if is_allowed(row) and n < full:
                    rows[n] = row
                    n += 1
                    branch_share += shares[row]
            start, end = wider_start, wider_end
        leaf_vote, branch_vote = 1 / (leaf_share * n_trees), 1 / (branch_share * n_trees)
        for i in range(first, n):
            votes[i, LEAF] = leaf_vote if i < past_leaf else 0.0
            votes[i, BRANCH] = branch_vote if i >= first_allowed else 0.0
    return rows[:n], votes[:n]


@compiled
def _count(
    ballot_rows: np.ndarray, ballots: np.ndarray, shares: np.ndarray, n_trees: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Add up the ballots by row, and drop the faintest. Also says whether any row is allowed."""
    table = np.empty(_TABLE, np.uint16)  # a hash table of places in `rows`, plus 1
    table[:] = 0
    rows = np.empty(min(len(ballots), _TABLE // 2), np.uint32)
    votes = np.empty((len(rows), 4), np.float32)
    votes[:] = 0
    n = 0
    for i in range(len(ballots)):
        key = np.uint32(ballot_rows[i] * 40503 & _TABLE - 1)
        while table[key] and rows[table[key] - 1] != ballot_rows[i]:
            key = np.uint32(key + 1 & _TABLE - 1)
        if not table[key]:
            if n == len(rows):
                continue
            rows[n] = ballot_rows[i]
            table[key] = n = n + 1
        place = np.uint32(table[key] - 1)
        votes[place, LEAF] += ballots[i, LEAF]
        votes[place, BRANCH] += ballots[i, BRANCH]
        votes[place, TWIN] += ballots[i, LEAF] > 0

    strongest = 0.0
    for i in range(n):
        strongest = max(strongest, shares[rows[i]] * (votes[i, LEAF] + votes[i, BRANCH]))
    kept, any_allowed = 0, False
    for i in range(n):
        row, leaf, branch, is_twin = (
            rows[i],
            votes[i, LEAF],
            votes[i, BRANCH],
            votes[i, TWIN] == n_trees,
        )
        if shares[row] * (leaf + branch) >= min(_FAINTEST, strongest / 4):
            rows[kept], votes[kept, LEAF], votes[kept, BRANCH] = row, leaf, branch
            votes[kept, TWIN], votes[kept, ALLOWED] = is_twin, branch > 0
            any_allowed |= branch > 0
            kept += 1
    return rows[:kept], votes[:kept], any_allowed
