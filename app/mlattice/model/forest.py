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
LEAF, BRANCH, OWN_COMPOSITION, ALLOWED = range(4)
OWN_COMPOSITION_BOOST = 10.0
"""Cells in every tree's leaf have the query's own composition, or as good as: they lead."""

_LEVELS = 32  # how many ancestors of a leaf are remembered
_REACHES = (128, 4096)  # the largest branch searched for an allowed cell: first, and if none is
_MOST_VOTES = 32768  # of all trees together
_TABLE = 2048  # slots of the hash table that sums votes by row; at most half are used
_SCATTER = 40503  # 2¹⁶ over the golden ratio: Knuth's multiplicative hash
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
    polymorph_weights: np.ndarray  # sum to 1 over a composition's cells; the stable one leads

    def neighbours(
        self, bins: np.ndarray, only: Restriction, branch_size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n,) of the cells near `bins`, and their votes (n, 4).

        Each tree votes for its leaf, and for the smallest branch around it that holds
        `branch_size` allowed compositions. A leaf with no allowed cell votes for what it has.
        """
        weights = self.polymorph_weights
        for reach in _REACHES:
            tree_rows, tree_votes = _votes_by_tree(
                self.slots, self.groups, self.zs, weights, bins, only, branch_size, reach
            )
            rows, votes, any_allowed = _strongest(tree_rows, tree_votes, weights, len(self.slots))
            if any_allowed:
                break
        return rows, votes


@compiled
def _votes_by_tree(
    slots: np.ndarray,
    groups: np.ndarray,
    zs: np.ndarray,
    weights: np.ndarray,
    bins: np.ndarray,
    only: Restriction,
    branch_size: float,
    reach: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each tree votes for, and its `LEAF` and `BRANCH` vote for each."""
    n_trees = len(slots)
    path = np.empty((_LEVELS, n_trees, 2), np.int32)
    leaves, depths = walk(slots, bins, path)
    rows = np.empty(_MOST_VOTES, np.uint32)
    votes = np.empty((_MOST_VOTES, 2), np.float32)
    first_group, last_group, z_step, highest_z = only
    any_group, any_z = last_group - first_group == 229, z_step == 1 and highest_z > MAX_ATOMS

    def is_allowed(row: Any) -> bool:
        return (any_group or first_group <= groups[row] <= last_group) and (
            any_z or (zs[row] <= highest_z and (z_step == 1 or zs[row] % z_step == 0))
        )

    for tree in range(n_trees):  # fetches each leaf ahead, so that the cache misses overlap
        votes[tree, 0] = weights[slots[tree, leaves[tree]] >> ROW_SHIFT]
    n, most = 0, _MOST_VOTES // n_trees
    for tree in range(n_trees):
        # The leaf's allowed cells, or else all of them.
        first, full = n, n + most
        depth = depths[tree]
        start, end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
        leaf_weight = 0.0
        for anything in (False, True):
            for item in range(start, end):
                row = np.uint32(slots[tree, item] >> ROW_SHIFT)
                if n < full and (anything or is_allowed(row)):
                    rows[n] = row
                    n += 1
                    leaf_weight += weights[row]
            if n > first:
                break
        # Then the allowed cells that each ancestor adds, until the branch holds enough.
        past_leaf, first_allowed = n, n if anything else first
        branch_weight = 0.0 if anything else leaf_weight
        while branch_weight < branch_size and depth > max(0, depths[tree] - _LEVELS + 2 * STRIDE):
            depth -= 1
            wider_start, wider_end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
            if wider_end - wider_start > (reach if n == first_allowed else 4 * branch_size + 2):
                break
            for item in range(wider_start, start) if wider_start < start else range(end, wider_end):
                row = np.uint32(slots[tree, item] >> ROW_SHIFT)
                if is_allowed(row) and n < full:
                    rows[n] = row
                    n += 1
                    branch_weight += weights[row]
            start, end = wider_start, wider_end
        leaf_vote, branch_vote = 1 / (leaf_weight * n_trees), 1 / (branch_weight * n_trees)
        for i in range(first, n):
            votes[i, LEAF] = leaf_vote if i < past_leaf else 0.0
            votes[i, BRANCH] = branch_vote if i >= first_allowed else 0.0
    return rows[:n], votes[:n]


@compiled
def _sum_by_row(tree_rows: np.ndarray, tree_votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row and its summed votes. `OWN_COMPOSITION` counts the leaves that hold it."""
    table = np.empty(_TABLE, np.uint16)  # places in `rows`, plus 1
    table[:] = 0
    rows = np.empty(min(len(tree_rows), _TABLE // 2), np.uint32)
    votes = np.empty((len(rows), 4), np.float32)
    votes[:] = 0
    n = 0
    for i in range(len(tree_rows)):
        key = np.uint32(tree_rows[i] * _SCATTER & _TABLE - 1)
        while table[key] and rows[table[key] - 1] != tree_rows[i]:
            key = np.uint32(key + 1 & _TABLE - 1)
        if not table[key]:
            if n == len(rows):
                continue
            rows[n] = tree_rows[i]
            table[key] = n = n + 1
        place = np.uint32(table[key] - 1)
        votes[place, LEAF] += tree_votes[i, LEAF]
        votes[place, BRANCH] += tree_votes[i, BRANCH]
        votes[place, OWN_COMPOSITION] += tree_votes[i, LEAF] > 0
    return rows[:n], votes[:n]


@compiled
def _strongest(
    tree_rows: np.ndarray, tree_votes: np.ndarray, weights: np.ndarray, n_trees: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The rows whose summed votes are not faint, those votes, and whether any row is allowed."""
    rows, votes = _sum_by_row(tree_rows, tree_votes)
    strongest = 0.0
    for i in range(len(rows)):
        strongest = max(strongest, weights[rows[i]] * (votes[i, LEAF] + votes[i, BRANCH]))
    kept, any_allowed = 0, False
    for i in range(len(rows)):
        row, leaf, branch = rows[i], votes[i, LEAF], votes[i, BRANCH]
        in_every_leaf = votes[i, OWN_COMPOSITION] == n_trees
        if weights[row] * (leaf + branch) >= min(_FAINTEST, strongest / 4):
            rows[kept], votes[kept, LEAF], votes[kept, BRANCH] = row, leaf, branch
            votes[kept, OWN_COMPOSITION], votes[kept, ALLOWED] = in_every_leaf, branch > 0
            any_allowed |= branch > 0
            kept += 1
    return rows[:kept], votes[:kept], any_allowed
