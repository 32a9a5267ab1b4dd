"""Fits trees with scikit-learn and LightGBM, and packs them as the service walks them."""

from collections.abc import Callable, Iterator
from typing import Any

import lightgbm
import numpy as np
from joblib import cpu_count
from sklearn.ensemble import ExtraTreesRegressor

from mlattice.model import features
from mlattice.model.trees import BIN_SHIFT, LEFT_SHIFT, ROW_SHIFT

TREES_PER_ROUND = 8
BOOSTED_TREES = 380
_BOOSTED_LEAVES = 383

# Stoichiometry decides the shape, so the forests draw those features three times as often.
_FOREST_COLUMNS = np.r_[
    : features.COUNTS_HASH, : features.PLACE_CHEMISTRY, : features.PLACE_CHEMISTRY
]


class Binned:
    """Feature vectors as bytes. `values[feature, bin]` is what a bin stands for."""

    def __init__(self, x: np.ndarray) -> None:
        self.values = np.full((x.shape[1], 257), np.inf, np.float32)
        for feature, column in enumerate(x.T):
            levels, counts = np.unique(np.append(column, column.dtype.type(0)), return_counts=True)
            if len(levels) > 256:
                frequent = levels[np.argsort(-counts, kind="stable")[:127]]
                spread = np.quantile(column[column != 0], np.linspace(0, 1, 128), method="nearest")
                levels = np.unique(np.r_[frequent, spread, 0])
            self.values[feature, : len(levels)] = levels
        self.edges = (self.values[:, :-1] + self.values[:, 1:]) / 2
        self.bins = np.array([features.to_bins(self.edges, row) for row in x])


def _pack(
    n_items: int, feature: np.ndarray, last_bin: np.ndarray, left: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """One tree's slots, from its nodes in preorder. `left` is 0 in a leaf."""
    owned = np.where(left > 0, 1, size - 1)
    places = np.cumsum(owned) - owned
    slots = np.zeros(n_items, np.int64)
    slots[places[left > 0]] = (feature | last_bin << BIN_SHIFT | left << LEFT_SHIFT)[left > 0]
    return slots


def pack_tree(tree: Any, x: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The slots of a scikit-learn tree that was fitted on `x`, the `columns` of the features."""
    nodes = tree.tree_
    size = nodes.n_node_samples.astype(np.int64)
    left = np.where(nodes.children_left >= 0, size[nodes.children_left], 0)
    feature = columns[np.maximum(nodes.feature, 0)]
    last_bin = np.zeros_like(left)
    for column in np.unique(feature):
        own = feature == column
        last_bin[own] = np.searchsorted(values[column], nodes.threshold[own], side="right") - 1
    rows = np.argsort(tree.apply(x), kind="stable")
    return _pack(len(x), feature, last_bin, left, size) | rows << ROW_SHIFT


def grow_forest(
    binned: Binned,
    rows: np.ndarray,
    draw_targets: Callable[[], np.ndarray],
    weights: np.ndarray | None,
    n_trees: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Each tree's slots. Targets are random codes, drawn anew for each round of trees."""
    x = binned.values[_FOREST_COLUMNS, binned.bins[rows][:, _FOREST_COLUMNS]]
    x, by_column = np.ascontiguousarray(x), np.asfortranarray(x)
    for _ in range(n_trees // TREES_PER_ROUND):
        targets = draw_targets()
        varying = targets[:, np.ptp(targets, axis=0) > 1e-9]
        forest = ExtraTreesRegressor(
            TREES_PER_ROUND,
            min_samples_split=3,
            max_features=0.2,
            n_jobs=cpu_count(),
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(by_column, varying if varying.shape[1] > 1 else targets, weights)
        for tree in forest.estimators_:
            yield pack_tree(tree, x, _FOREST_COLUMNS, binned.values)


def boost(bins: np.ndarray, target: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The slots and leaf values of boosted trees with Huber loss."""
    settings = {
        "objective": "huber",
        "alpha": 0.03,
        "learning_rate": 0.085,
        "max_depth": 23,
        "min_data_in_leaf": 10,
        "num_leaves": _BOOSTED_LEAVES,
        "feature_fraction": 0.25,
        "max_bin": 127,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": cpu_count(),
        "verbosity": -1,
    }
    inputs = bins.astype(np.float32)
    inputs[:, features.COUNTS_HASH : features.FAMILY] = 0  # hashes have no order
    if len(target) < 100:  # so few cells leave nothing to learn beyond the linear model
        return pack_boosted([{"tree_structure": {"leaf_value": float(np.median(target))}}])
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, target), BOOSTED_TREES)
    return pack_boosted(booster.dump_model()["tree_info"])


def pack_boosted(trees: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """The slots and leaf values of LightGBM's dumped trees, which were fitted on bins."""
    slots = np.zeros((len(trees), _BOOSTED_LEAVES), np.int64)
    values = np.zeros(slots.shape, np.float32)
    for index, tree in enumerate(trees):
        nodes: list[list[int]] = []
        leaves: list[float] = []
        _flatten(tree["tree_structure"], nodes, leaves)
        slots[index] = _pack(_BOOSTED_LEAVES, *np.array(nodes).T)
        values[index, : len(leaves)] = leaves
    return slots, values


def _flatten(node: dict[str, Any], nodes: list[list[int]], leaves: list[float]) -> None:
    """Append LightGBM's `node` and those below it in preorder, as rows for `_pack`."""
    row = [node.get("split_feature", 0), int(node.get("threshold", 0)), 0, 1]
    nodes.append(row)
    if "leaf_value" in node:
        leaves.append(node["leaf_value"])
        return
    before = len(leaves)
    _flatten(node["left_child"], nodes, leaves)
    row[2] = len(leaves) - before
    _flatten(node["right_child"], nodes, leaves)
