"""Fits trees with scikit-learn and LightGBM, and packs them as the service walks them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np
from joblib import cpu_count
from sklearn.tree import ExtraTreeRegressor

from mlattice.model import features
from mlattice.model.trees import BIN_SHIFT, LEFT_SHIFT, ROW_SHIFT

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
        self.bins = features.to_bins(self.edges, x)


def _pack(
    feature: np.ndarray, last_bin: np.ndarray, left: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """One tree's slots, from its nodes in preorder.

    `left` counts the items that a split sends left, and `held` those in a leaf. Else they are 0.
    """
    owned = np.where(left > 0, 1, held - 1)
    places = np.cumsum(owned) - owned
    slots = np.zeros(held.sum(), np.int64)
    slots[places[left > 0]] = (feature | last_bin << BIN_SHIFT | left << LEFT_SHIFT)[left > 0]
    return slots


def pack_tree(
    tree: Any, x: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The slots of a scikit-learn tree that holds `rows`, whose features' `columns` are `x`."""
    nodes, leaves = tree.tree_, tree.apply(x, check_input=False)
    held = np.bincount(leaves, minlength=nodes.node_count)
    before = np.cumsum(held) - held
    left = before[nodes.children_right] - before[nodes.children_left]
    feature = columns[np.maximum(nodes.feature, 0)]
    last_bin = np.zeros_like(left)
    for column in np.unique(feature):
        own = feature == column
        last_bin[own] = np.searchsorted(values[column], nodes.threshold[own], side="right") - 1
    return (
        _pack(feature, last_bin, left, held) | rows[np.argsort(leaves, kind="stable")] << ROW_SHIFT
    )


def draw_growers(
    n_compounds: int, n_trees: int, share: float, rng: np.random.Generator
) -> np.ndarray:
    """For each compound, a bit for each tree that is grown on it: this `share` of them."""
    pattern = np.arange(n_trees) < round(share * n_trees)
    return rng.permuted(np.tile(pattern, (n_compounds, 1)), axis=1) @ (1 << np.arange(n_trees))


def grow_forest(
    binned: Binned,
    rows: np.ndarray,
    draw_targets: Callable[[np.random.Generator], np.ndarray],
    weights: np.ndarray,
    growers: np.ndarray,
    seeds: Sequence[np.random.Generator],
) -> Iterator[np.ndarray]:
    """The slots of a tree for each seed. It is grown on its bit of `growers`, and holds all rows.

    Targets are random codes, drawn anew for each tree.
    """
    x = binned.values[_FOREST_COLUMNS, binned.bins[rows][:, _FOREST_COLUMNS]]
    x, by_column = np.ascontiguousarray(x), np.asfortranarray(x)

    def grow(index: int, rng: np.random.Generator) -> np.ndarray:
        targets, is_grown = draw_targets(rng), growers >> index & 1
        varying = targets[:, np.ptp(targets, axis=0) > 1e-9]
        tree = ExtraTreeRegressor(
            min_samples_split=3, max_features=0.2, random_state=int(rng.integers(2**31))
        )
        own_weights = weights * is_grown if is_grown.any() else weights
        tree.fit(by_column, varying if varying.shape[1] > 1 else targets, own_weights)
        return pack_tree(tree, x, rows, _FOREST_COLUMNS, binned.values)

    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from pool.map(grow, range(len(seeds)), seeds)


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
        "num_threads": 1,  # its threads wait by spinning, which crawls on a shared machine
        "verbosity": -1,
    }
    inputs = bins.astype(np.float32)
    inputs[:, features.COUNTS_HASH : features.FAMILY] = 0  # hashes have no order
    if len(target) < 100:  # so few cells leave nothing to learn beyond the linear model
        return pack_boosted([{"tree_structure": {"leaf_value": float(np.median(target))}}])
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, target.copy()), BOOSTED_TREES)
    return pack_boosted(booster.dump_model()["tree_info"])


def pack_boosted(trees: list[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """The slots and leaf values of LightGBM's dumped trees, which were fitted on bins."""
    slots = np.zeros((len(trees), _BOOSTED_LEAVES), np.int64)
    values = np.zeros(slots.shape, np.float32)
    for index, tree in enumerate(trees):
        nodes: list[list[int]] = []
        leaves: list[float] = []
        _flatten(tree["tree_structure"], nodes, leaves)
        slots[index, : len(leaves)] = _pack(*np.array(nodes).T)
        values[index, : len(leaves)] = leaves
    return slots, values


def _flatten(node: dict[str, Any], nodes: list[list[int]], leaves: list[float]) -> None:
    """Append LightGBM's `node` and those below it in preorder, as rows for `_pack`."""
    row = [node.get("split_feature", 0), int(node.get("threshold", 0)), 0, 0]
    nodes.append(row)
    if "leaf_value" in node:
        row[3] = 1
        leaves.append(node["leaf_value"])
        return
    before = len(leaves)
    _flatten(node["left_child"], nodes, leaves)
    row[2] = len(leaves) - before
    _flatten(node["right_child"], nodes, leaves)
