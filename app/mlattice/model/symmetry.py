"""Which space groups and cell sizes a composition may take."""

from dataclasses import dataclass

import numpy as np

from mlattice.crystal import wyckoff
from mlattice.jit import compiled
from mlattice.model.features import to_bins
from mlattice.model.forest import (
    ALLOWED,
    BRANCH,
    LEAF,
    OWN_COMPOSITION,
    OWN_COMPOSITION_BOOST,
    Forest,
    Restriction,
)

Label = tuple[int, int]
"""A space group, and how many reduced formulas the cell holds."""

_BRANCH_SIZE = 4.5  # compositions that each tree's branch must hold
_SHARPNESS = 1.2  # the power of a neighbour's vote, which favours the nearest
_FAINTEST_LABEL = 0.005  # of the whole vote


@dataclass(frozen=True)
class SymmetryForest(Forest):
    """A forest over reduced formulas, whose leaves keep each compound's polymorphs."""

    edges: np.ndarray  # (feature, 256): its own bins
    common: np.ndarray  # (label, 2): every label of the training cells, most frequent first

    def labels(self, x: np.ndarray, counts: np.ndarray, only: Restriction) -> dict[Label, float]:
        """The vote for each allowed label that can hold the reduced `counts`, with features `x`."""
        rows, votes = self.neighbours(to_bins(self.edges, x), only, _BRANCH_SIZE)
        return tally(self, rows, _weigh(self.polymorph_weights, rows, votes), counts, z=0)


def tally(
    forest: Forest, rows: np.ndarray, weights: np.ndarray, counts: np.ndarray, z: int
) -> dict[Label, float]:
    """Add up neighbours' weights by label. A `z` other than 0 replaces the neighbours' own."""
    groups, zs, totals = _tally(
        forest.groups, forest.zs, wyckoff.FREE, wyckoff.FIXED, rows, weights, counts, z
    ).tolist()
    return dict(zip(zip(map(int, groups), map(int, zs), strict=True), totals, strict=True))


@compiled
def _weigh(polymorph_weights: np.ndarray, rows: np.ndarray, votes: np.ndarray) -> np.ndarray:
    weights = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        vote = min(votes[i, LEAF] + votes[i, BRANCH], 2.0) ** _SHARPNESS
        boost = OWN_COMPOSITION_BOOST if votes[i, OWN_COMPOSITION] else 1.0
        weights[i] = polymorph_weights[rows[i]] * vote * boost * votes[i, ALLOWED]
    return weights


@compiled
def _tally(
    groups: np.ndarray,
    zs: np.ndarray,
    free: np.ndarray,
    fixed: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    given_z: int,
) -> np.ndarray:
    totals = np.empty((3, len(rows)))
    n, whole = 0, 0.0
    for i in range(len(rows)):
        whole += weights[i]
        group, z = groups[rows[i]], given_z or zs[rows[i]]
        label = 0
        while label < n and (totals[0, label] != group or totals[1, label] != z):
            label += 1
        if label == n:
            totals[0, n], totals[1, n], totals[2, n] = group, z, 0.0
            n += 1
        totals[2, label] += weights[i]
    kept, faintest = 0, _FAINTEST_LABEL * whole
    for label in range(n):
        group, z = int(totals[0, label]), int(totals[1, label])
        if totals[2, label] > faintest and wyckoff.holds(free, fixed, group, counts, z):
            totals[0, kept], totals[1, kept], totals[2, kept] = group, z, totals[2, label]
            kept += 1
    return totals[:, :kept]
