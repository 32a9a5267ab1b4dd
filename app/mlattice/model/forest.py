"""Forests whose leaves keep their training cells: a query gets weighted neighbours, not a mean.

The mean of two structure types is a cell that does not exist.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.jit import compiled
from mlattice.limits import MAX_ATOMS
from mlattice.model.cells import CELL, SAME_SIZE
from mlattice.model.structure_types import NO_TYPE
from mlattice.model.trees import ROW_SHIFT, STRIDE, walk

NOBODY = -1
"""The row of an empty place among the neighbours."""

# Columns of a neighbour's votes. The first two count per composition, before its polymorphs
# share them out by their weights. The third is a flag.
LEAF, BRANCH, OWN_COMPOSITION, READING = range(4)
AS_WRITTEN, MERGED, NEAR_PARENT, PARENT = range(4)
"""The reading of the query that found a neighbour: see `readings`."""

_LEVELS = 32  # how many ancestors of a leaf are remembered
_REACHES = (128, 8192)  # the largest branch searched for an allowed cell: first, and if none is
_FAR_TREES = 17  # how many search that far: as many as a fit's queries have
_MOST_VOTES = 32768  # of all trees together
_TABLE = 4096  # slots of the hash table that sums votes by row; at most half are used
_SCATTER = 40503  # 2¹⁶ over the golden ratio: Knuth's multiplicative hash
_OWN_LEAD = 8.0  # how many times its vote a cell of the query's own composition counts


class Search(NamedTuple):
    """Where one query looks, and which training cells it allows."""

    measured: int
    """1 if it asks for a measured cell."""
    part: int = 0
    first_group: int = 1
    last_group: int = 230
    """Of an enantiomorphic pair, the lower number stands for both."""
    z_step: int = 1
    highest_z: int = MAX_ATOMS
    """With `z_step`, limits the reduced formulas in the cell."""
    pattern: int = 0
    """Unless 0, only cells of this pattern that have a structure type."""
    skipped_trees: int = 0
    """A bit for each tree that has no vote. A fit skips those that were grown on the query."""
    compound: int = -1
    """For a fit: the compound whose cells stay hidden, all but a measured query's computed ones."""


# The columns of an array of searches.
IS_MEASURED, PART, FIRST_GROUP, LAST_GROUP, Z_STEP, HIGHEST_Z, PATTERN, _SKIPPED, _COMPOUND = range(
    9
)
_TAGGED = ("group", "measured", "z", "pattern", "fingerprint", "weights", "log_atoms")
NO_COMPOUNDS = np.zeros(0, np.int32)


def searches_from(**columns: Any) -> np.ndarray:
    """An array of searches, from an array or a number for some of the fields of `Search`."""
    return np.column_stack(np.broadcast_arrays(*Search(**columns))).astype(np.int64)


class Neighbours(NamedTuple):
    """The training cells near each of n queries, strongest first."""

    rows: np.ndarray  # (n, neighbour), padded with `NOBODY`
    votes: np.ndarray  # (n, neighbour, 4)


class Breadth(NamedTuple):
    """How widely a forest looks."""

    neighbours: int
    branch_size: float
    """Each tree votes for the smallest branch that holds this many allowed compositions."""
    outsiders: float
    """What a leaf's vote counts for a cell that is not allowed."""
    other_sizes: float = 1.0
    """What a vote counts for a cell that holds another number of atoms than the query."""
    weight_floor: float = 0.02
    """Added to a polymorph's weight when neighbours are chosen, for variety."""
    trees: int = sys.maxsize
    """The most that vote."""


@dataclass(frozen=True)
class Forest:
    """Extra trees over training cells. Several forests may lie side by side, as its parts."""

    slots: np.ndarray  # (tree, slot): see `trees`
    starts: np.ndarray  # (part + 1,): each part's first slot, and the end
    edges: np.ndarray  # (feature, 256): the bins that the trees split on
    cells: np.ndarray  # (cell,) of `cells.CELL`

    @cached_property
    def _tags(self) -> np.ndarray:
        """What a search reads of each cell, packed so that it stays in the processor's cache."""
        tags = self.cells[list(_TAGGED)].astype([(name, CELL[name]) for name in _TAGGED])
        tags["group"] = EITHER_HAND[tags["group"]]
        tags["pattern"] *= self.cells["type"] != NO_TYPE
        return tags

    def neighbours(
        self,
        bins: np.ndarray,
        queries: np.ndarray,
        searches: np.ndarray,
        breadth: Breadth,
        compounds: np.ndarray = NO_COMPOUNDS,
    ) -> Neighbours:
        """The neighbours of `queries` (`CELL` records), given their bins and `Search` rows.

        `compounds` has a number for each training cell, where the searches hide one.
        """
        return Neighbours(
            *_neighbours(
                self.slots[: breadth.trees],
                self.starts,
                self._tags,
                compounds,
                bins,
                queries,
                searches,
                breadth,
            )
        )


@compiled
def _neighbours(
    slots: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    compounds: np.ndarray,
    bins: np.ndarray,
    queries: np.ndarray,
    searches: np.ndarray,
    breadth: Breadth,
) -> tuple[np.ndarray, np.ndarray]:
    most, branch_size, outsiders = breadth[:3]
    rows = np.full((len(bins), most), NOBODY, np.int32)
    votes = np.zeros((len(bins), most, 4), np.float32)
    path = np.empty((_LEVELS, len(slots), 2), np.int32)
    tree_rows = np.empty(_MOST_VOTES, np.uint32)
    tree_votes = np.empty((_MOST_VOTES, 2), np.float32)
    for i in range(len(bins)):
        search = searches[i]
        first, end = starts[search[PART]], starts[search[PART] + 1]
        _, depths = walk(slots, first, end, bins[i], path)
        for reach in _REACHES:
            n, n_voting, any_allowed = _vote(
                slots, cells, compounds, path, depths, search, branch_size, reach,
                tree_rows, tree_votes,
            )  # fmt: skip
            if any_allowed:
                break
        found, sums = _sum_by_row(tree_rows[:n], tree_votes)
        counted = outsiders if any_allowed or not outsiders else 1.0
        _keep_strongest(
            cells, queries[i], search[IS_MEASURED], found, sums, n_voting, counted, breadth,
            rows[i], votes[i],
        )  # fmt: skip
    return rows, votes


@compiled
def _vote(
    slots: np.ndarray,
    cells: np.ndarray,
    compounds: np.ndarray,
    path: np.ndarray,
    depths: np.ndarray,
    search: np.ndarray,
    branch_size: float,
    reach: int,
    rows: np.ndarray,
    votes: np.ndarray,
) -> tuple[int, int, bool]:
    """Fill in each tree's `LEAF` and `BRANCH` votes, and the rows that they go to.

    Gives the number of entries, the number of trees that voted, and whether any row is allowed.
    """
    measured, z_step, pattern = search[IS_MEASURED], search[Z_STEP], search[PATTERN]
    first_group, last_group = search[FIRST_GROUP], search[LAST_GROUP]
    highest_z, compound = search[HIGHEST_Z], search[_COMPOUND]

    def is_visible(row: Any) -> bool:
        return compound < 0 or compounds[row] != compound or cells[row].measured < measured

    def is_allowed(cell: Any) -> bool:
        return (
            first_group <= cell.group <= last_group
            and cell.z <= highest_z
            and (z_step == 1 or cell.z % z_step == 0)
            and (pattern == 0 or cell.pattern == pattern)
        )

    for tree in range(len(slots)):  # fetches each leaf ahead, so that the cache misses overlap
        leaf = path[depths[tree] % _LEVELS, tree, 0]
        votes[tree, 0] = cells[slots[tree, leaf] >> ROW_SHIFT].group
    n = n_voting = 0
    any_allowed = False
    for tree in range(len(slots)):
        if search[_SKIPPED] >> tree & 1 or (reach > _REACHES[0] and n_voting == _FAR_TREES):
            continue
        n_voting += 1
        first, full, depth = n, n + _MOST_VOTES // len(slots), depths[tree]
        start, end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
        leaf_weight = branch_weight = 0.0
        for item in range(start, end):
            row = np.uint32(slots[tree, item] >> ROW_SHIFT)
            if n < full and is_visible(row):
                rows[n], votes[n, LEAF], votes[n, BRANCH] = row, 1, is_allowed(cells[row])
                leaf_weight += cells[row].weights[measured]
                branch_weight += cells[row].weights[measured] * votes[n, BRANCH]
                n += 1
        # Then the allowed cells that each ancestor adds, until the branch holds enough.
        while branch_weight < branch_size and depth > max(0, depths[tree] - _LEVELS + 2 * STRIDE):
            depth -= 1
            wider_start, wider_end = path[depth % _LEVELS, tree, 0], path[depth % _LEVELS, tree, 1]
            if wider_end - wider_start > (8 * branch_size if branch_weight else reach):
                break
            for item in range(wider_start, start) if wider_start < start else range(end, wider_end):
                row = np.uint32(slots[tree, item] >> ROW_SHIFT)
                if n < full and is_allowed(cells[row]) and is_visible(row):
                    rows[n], votes[n, LEAF], votes[n, BRANCH] = row, 0, 1
                    branch_weight += cells[row].weights[measured]
                    n += 1
            start, end = wider_start, wider_end
        any_allowed |= branch_weight > 0
        for i in range(first, n):
            votes[i, LEAF] /= max(leaf_weight, 1.0)
            votes[i, BRANCH] /= max(branch_weight, 0.1)
    return n, n_voting, any_allowed


@compiled
def _sum_by_row(tree_rows: np.ndarray, tree_votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row and its summed votes. `OWN_COMPOSITION` counts the leaves that hold it."""
    table = np.zeros(_TABLE, np.uint16)  # places in `rows`, plus 1
    rows = np.empty(min(len(tree_rows), _TABLE // 2), np.uint32)
    votes = np.zeros((len(rows), 3), np.float32)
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
def _keep_strongest(
    cells: np.ndarray,
    query: Any,
    measured: int,
    found: np.ndarray,
    sums: np.ndarray,
    n_voting: int,
    outsiders: float,
    breadth: Breadth,
    rows: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Fill `rows` and `votes` with the strongest of the rows `found`, whose votes are `sums`."""
    scores, places = np.zeros(len(rows), np.float32), np.empty(len(rows), np.int64)
    for i in range(len(found)):
        cell = cells[found[i]]
        may_be_own = not cell.fingerprint or cell.fingerprint == query.fingerprint
        is_own = may_be_own and sums[i, OWN_COMPOSITION] == n_voting
        sums[i, OWN_COMPOSITION] = is_own
        score = sums[i, BRANCH] + sums[i, LEAF] * (1.0 if sums[i, BRANCH] else outsiders)
        score *= (cell.weights[measured] + breadth.weight_floor) * (_OWN_LEAD if is_own else 1.0)
        score *= 1.0 if abs(cell.log_atoms - query.log_atoms) < SAME_SIZE else breadth.other_sizes
        place = len(rows) - 1
        if score > scores[place]:
            while place and scores[place - 1] < score:
                scores[place], places[place] = scores[place - 1], places[place - 1]
                place -= 1
            scores[place], places[place] = score, i
    for place in range(len(rows)):
        if scores[place]:
            i = places[place]
            rows[place], votes[place, OWN_COMPOSITION] = found[i], sums[i, OWN_COMPOSITION]
            votes[place, LEAF] = sums[i, LEAF] / n_voting
            votes[place, BRANCH] = sums[i, BRANCH] / n_voting
