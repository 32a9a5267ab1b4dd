"""Decision trees as one array, and the compiled walk through them.

A tree over n items (training cells, or a boosted tree's leaves) has n 64-bit slots. The items are
numbered so that every node covers a range of them. A node over k items owns k - 1 slots, its own
first, so a split's left child is the next slot and its right child lies `left` slots on. No child
pointers are stored, and the walk learns each ancestor's range for free.

    bits 0-7    the feature that the node splits on
    bits 8-15   the highest bin that goes left
    bits 16-39  `left`: how many items go left; 0 in a leaf
    bits 40-63  not part of the node: the training cell that is item number (slot number)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlattice.jit import compiled

BIN_SHIFT, LEFT_SHIFT, ROW_SHIFT = 8, 16, 40
FIELD_MASK = (1 << 23) - 1
STRIDE = 4


@compiled
def walk(
    slots: np.ndarray, first: int, end: int, bins: np.ndarray, path: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop `bins` down each tree of `slots[:, first:end]`, to its leaf's first item and depth.

    Unless `path` is empty, `path[depth % len(path), tree]` gets the start and end of the range of
    the node at that depth. The deepest `len(path) - STRIDE` of these are kept.

    All trees go down together, in loops with no branches: the reads that miss the cache overlap,
    and the arithmetic vectorizes. Every `STRIDE` levels the finished trees drop out.
    """
    n, n_items = slots.shape
    flat, u32 = slots.reshape(-1), np.uint32
    tree, slot, turn = np.empty(n, u32), np.empty(n, u32), np.empty(n, u32)
    start, size, steps = np.empty(n, u32), np.empty(n, u32), np.empty(n, u32)
    leaves, depths = np.empty(n, np.int32), np.empty(n, np.int32)
    for i in range(n):
        tree[i], slot[i], steps[i] = i, i * n_items + first, 0
        start[i], size[i] = first, end - first
    depth = 0
    while n:
        if len(path):
            level = path[depth % len(path)]
            for i in range(n):
                level[tree[i], 0], level[tree[i], 1] = start[i], start[i] + size[i]
        for i in range(n):
            node = flat[slot[i]]
            goes_right = bins[node & 255] > np.uint8(node >> BIN_SHIFT)
            turn[i] = (node >> LEFT_SHIFT & FIELD_MASK) << 1 | goes_right
        for i in range(n):
            whole, goes_right = size[i], turn[i] & 1 != 0
            left = u32(turn[i] >> 1) if whole > 1 else u32(0)  # a single item owns no slot
            slot[i] += left if goes_right else u32(left > 0)
            start[i] += left if goes_right else u32(0)
            size[i] = u32(whole - left) if goes_right or left == 0 else left
            steps[i] += u32(left > 0)
        depth += 1
        if depth % STRIDE == 0 and depth > STRIDE:
            kept = u32(0)
            for i in range(n):
                leaves[tree[i]], depths[tree[i]] = start[i], steps[i]
                is_moving = steps[i] == depth
                tree[kept], slot[kept], steps[kept] = tree[i], slot[i], steps[i]
                start[kept], size[kept] = start[i], size[i]
                kept = u32(kept + is_moving)
            n = np.int64(kept)
    return leaves, depths


@dataclass(frozen=True)
class BoostedTrees:
    """A regression model that sums one leaf of each tree."""

    slots: np.ndarray  # (tree, slot)
    values: np.ndarray  # (tree, item)

    def predict(self, bins: np.ndarray) -> np.ndarray:
        """The model's value for each binned feature vector."""
        return _sum_leaves(self.slots, self.values, bins)


@compiled
def _sum_leaves(slots: np.ndarray, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    totals, no_path = np.zeros(len(bins), np.float32), np.empty((0, 0, 2), np.int32)
    first: Any = np.int64(0)  # a literal would make Numba compile the walk again
    for row in range(len(bins)):
        leaves, _ = walk(slots, first, slots.shape[1], bins[row], no_path)
        for tree in range(len(slots)):
            totals[row] += values[tree, leaves[tree]]
    return totals
