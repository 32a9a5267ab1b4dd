"""The packed trees, insertion into their leaves and their votes, against the libraries' own."""

from itertools import pairwise

import lightgbm
import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.model.cells import CELL
from mlattice.model.features import N_FEATURES
from mlattice.model.forest import BRANCH, LEAF, NOBODY, OWN_COMPOSITION, Breadth, Forest, Search
from mlattice.model.trees import ROW_SHIFT, STRIDE, BoostedTrees, walk
from mlattice_train.fitting import trees
from mlattice_train.fitting.insertion import insert

STARTS, N_GROWN, N_ROWS = np.array([0, 120, 120, 121, 200]), 200, 300
"""Four parts, of which one is empty and one has a single cell. Later rows grew no tree."""
PARTS = np.r_[np.repeat(range(4), np.diff(STARTS)), np.arange(N_ROWS - N_GROWN) % 4]
COLUMNS = np.arange(N_FEATURES)


class Grove:
    """Random cells, scikit-learn's trees over them, and the same trees as a `Forest`."""

    def __init__(self):
        rng = np.random.default_rng(0)
        x = rng.random((N_ROWS, N_FEATURES)).astype(np.float32)
        binned = trees.Binned(x)
        self.bins, self.x = binned.bins, binned.values[COLUMNS, binned.bins]
        self.cells = np.zeros(N_ROWS, CELL)
        self.cells["group"] = rng.choice([14, 62, 152, 154, 225], N_ROWS)
        self.cells["z"] = rng.choice([1, 2, 3, 4, 8], N_ROWS)
        self.cells["weights"] = rng.choice([0.25, 0.5, 1], (N_ROWS, 2))
        self.cells["fingerprint"] = np.arange(N_ROWS) + 1
        self.trees, slots = {}, []
        for part, (first, end) in enumerate(pairwise(STARTS)):
            if first < end:
                own, rows = self.x[first:end], np.arange(first, end)
                self.trees[part] = [
                    ExtraTreeRegressor(min_samples_split=size, random_state=0).fit(own, x[rows, 0])
                    for size in (2, 3, 8, 30)
                ]
                packed = (
                    trees.pack_tree(t, own, rows, COLUMNS, binned.values) for t in self.trees[part]
                )
                slots.append(list(packed))
        self.forest = Forest(np.hstack(slots), STARTS, binned.edges, self.cells[:N_GROWN])

    def branches(self, tree, row, n_held):
        """From the root to the leaf of `row`: which of the first `n_held` rows each node holds."""
        held = np.flatnonzero(PARTS[:n_held] == PARTS[row])
        if PARTS[row] not in self.trees:
            return [held]
        passes = self.trees[PARTS[row]][tree].decision_path(self.x[[row, *held]]).toarray()
        return [held[passes[1:, node] > 0] for node in np.flatnonzero(passes[0])]


@pytest.fixture(scope="module")
def grove():
    return Grove()


def check_walks(grove, forest, rows):
    for row in rows:
        path = np.empty((40 + 2 * STRIDE, len(forest.slots), 2), np.int32)
        first, end = forest.starts[PARTS[row] : PARTS[row] + 2]
        leaves, depths = walk(forest.slots, first, end, grove.bins[row], path)
        for tree, slots in enumerate(forest.slots):
            ranges = path[: depths[tree] + 1, tree]
            held = [sorted(slots[start:stop] >> ROW_SHIFT) for start, stop in ranges]
            assert held == [one.tolist() for one in grove.branches(tree, row, len(forest.cells))]
            assert leaves[tree] == ranges[-1, 0]


def test_the_walk_passes_through_scikit_learns_own_nodes(grove):
    check_walks(grove, grove.forest, [row for row in range(0, N_ROWS, 5) if PARTS[row] != 1])


def test_inserted_cells_join_the_leaves_that_they_fall_into(grove):
    forest = grove.forest
    for rows in (slice(N_GROWN, N_GROWN + 1), slice(N_GROWN + 1, 230), slice(230, N_ROWS)):
        forest = insert(forest, grove.cells[rows], grove.bins[rows], PARTS[rows])
    assert (forest.cells == grove.cells).all()
    assert np.diff(forest.starts).tolist() == np.bincount(PARTS).tolist()
    check_walks(grove, forest, range(0, N_ROWS, 3))


def plain_votes(grove, row, search, size):
    """(cell, 2): each tree shares one vote over its leaf, and one over a branch's allowed cells."""
    cells = grove.forest.cells
    group, weights = EITHER_HAND[cells["group"]], cells["weights"][:, search.measured]
    allowed = (search.first_group <= group) & (group <= search.last_group)
    allowed &= (cells["z"] % search.z_step == 0) & (cells["z"] <= search.highest_z)
    voting = [tree for tree in range(4) if not search.skipped_trees >> tree & 1]
    votes = np.zeros((len(cells), 2))
    for tree in voting:
        *ancestors, leaf = grove.branches(tree, row, N_GROWN)
        branch = leaf[allowed[leaf]]
        for wider in reversed(ancestors):
            if weights[branch].sum() >= size or (len(branch) and len(wider) > 8 * size):
                break
            branch = wider[allowed[wider]]
        votes[leaf, LEAF] += 1 / max(weights[leaf].sum(), 1)
        votes[branch, BRANCH] += 1 / max(weights[branch].sum(), 0.1)
    return votes / len(voting)


@pytest.mark.parametrize(
    "search",
    [
        Search(0),
        Search(1, first_group=152, last_group=152),
        Search(1, z_step=2, highest_z=4),
        Search(0, first_group=16, last_group=74, skipped_trees=0b0101),
    ],
)
def test_votes_are_shares_of_leaves_and_of_branches(grove, search):
    rows = [row for row in range(0, N_ROWS, 7) if PARTS[row] in (0, 3)]
    searches = np.array([search._replace(part=PARTS[row]) for row in rows])
    asked = grove.bins[rows], grove.cells[rows], searches
    found = grove.forest.neighbours(*asked, Breadth(N_GROWN, 4.0, 0.5))
    few = grove.forest.neighbours(*asked, Breadth(3, 4.0, 0.5))
    assert (few.rows == found.rows[:, :3]).all()
    for row, near, votes in zip(rows, *found, strict=True):
        spread = np.zeros((N_GROWN, 4))
        spread[near[near != NOBODY]] = votes[near != NOBODY]
        assert spread[:, :2] == pytest.approx(plain_votes(grove, row, search, 4.0), abs=1e-5)
        assert np.flatnonzero(spread[:, OWN_COMPOSITION]).tolist() == [row] * (row < N_GROWN)


def test_a_fit_can_hide_the_querys_own_compound(grove):
    compounds = np.arange(N_GROWN, dtype=np.int32) // 2
    searches = np.array([Search(0, compound=compound) for compound in compounds[:40]])
    asked = grove.bins[:40], grove.cells[:40], searches, Breadth(50, 4.0, 0.5)
    for row, near in enumerate(grove.forest.neighbours(*asked, compounds).rows):
        assert near[0] != NOBODY
        assert compounds[row] not in compounds[near[near != NOBODY]]


def test_boosted_trees_predict_what_lightgbm_does(grove):
    data = lightgbm.Dataset(grove.bins[:250].astype(float), grove.x[:250, 3] * grove.x[:250, 7])
    settings = {"verbosity": -1, "min_data_in_leaf": 2, "num_leaves": 99, "num_threads": 1}
    booster = lightgbm.train(settings, data, 20)
    model = BoostedTrees(*trees.pack_boosted(booster.dump_model()["tree_info"]))
    expected = booster.predict(grove.bins.astype(float), num_threads=1)
    assert model.predict(grove.bins) == pytest.approx(expected, abs=1e-6)
