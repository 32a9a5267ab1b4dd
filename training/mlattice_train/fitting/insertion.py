"""Adds cells to the leaves of a grown forest. No split changes."""

from dataclasses import replace

import numpy as np

from mlattice.model.forest import Forest
from mlattice.model.trees import BIN_SHIFT, FIELD_MASK, LEFT_SHIFT, ROW_SHIFT


def insert(forest: Forest, cells: np.ndarray, bins: np.ndarray, parts: np.ndarray) -> Forest:
    """`forest` with `cells`, which have these `bins`, each in its part."""
    added = np.bincount(parts, minlength=len(forest.starts) - 1)
    starts = forest.starts + np.r_[0, np.cumsum(added)]
    slots = [_insert(tree, forest.starts, starts, bins, parts) for tree in forest.slots]
    joined = np.concatenate([forest.cells, cells], dtype=cells.dtype)
    return replace(forest, slots=np.array(slots), starts=starts, cells=joined)


def _insert(
    slots: np.ndarray,
    starts: np.ndarray,
    new_starts: np.ndarray,
    bins: np.ndarray,
    parts: np.ndarray,
) -> np.ndarray:
    """Rebuild one tree level by level, while the new items go down it."""
    result = np.zeros(len(slots) + len(bins), np.int64)
    # For each node of a level: its slot and range of items as they were, and its slot now.
    slot, start, size, new_slot = starts[:-1], starts[:-1], np.diff(starts), new_starts[:-1]
    items, nodes = np.arange(len(bins)), parts
    ends = np.empty(len(bins), np.int64)  # of the leaf that each new item joins
    while len(slot):
        node = np.where(size > 1, slots[np.minimum(slot, len(slots) - 1)], 0)
        left = node >> LEFT_SHIFT & FIELD_MASK
        splits, moves = left > 0, left[nodes] > 0
        ends[items[~moves]] = (start + size)[nodes[~moves]]
        items, nodes = items[moves], nodes[moves]
        goes_right = bins[items, node[nodes] & 255] > (node[nodes] >> BIN_SHIFT & 255)
        new_left = left + np.bincount(nodes[~goes_right], minlength=len(slot))
        result[new_slot[splits]] = (node & (1 << LEFT_SHIFT) - 1 | new_left << LEFT_SHIFT)[splits]
        nodes = np.cumsum(splits)[nodes] - 1 + goes_right * splits.sum()
        slot, start, size, new_slot = (
            np.r_[on_left[splits], on_right[splits]]
            for on_left, on_right in [
                (slot + 1, slot + left),
                (start, start + left),
                (left, size - left),
                (new_slot + 1, new_slot + new_left),
            ]
        )
    order = np.lexsort((parts, ends))
    return result | np.insert(slots >> ROW_SHIFT, ends[order], len(slots) + order) << ROW_SHIFT
