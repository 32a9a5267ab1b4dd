"""Times the tree walk against ONNX Runtime and Treelite, on the model's own trees."""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import treelite
from onnx import TensorProto, helper
from treelite import model_builder

from benchmarks.formulas import formulas
from mlattice.chemistry.formula import parse
from mlattice.crystal.systems import parse_system
from mlattice.model import store
from mlattice.model.features import N_FEATURES, Contents
from mlattice.model.forest import Search
from mlattice.model.trees import BIN_SHIFT, FIELD_MASK, LEFT_SHIFT, BoostedTrees

type Node = tuple[int, int, float, int, int]
"""A node's number, feature, threshold and two children; in a leaf, 0, its value, 0 and 0."""


def _nodes(slots: list[int], values: list[float]) -> Iterator[Node]:
    pending, last = [(0, 0, 0, len(slots))], 0
    while pending:
        number, slot, start, size = pending.pop()
        left = slots[slot] >> LEFT_SHIFT & FIELD_MASK if size > 1 else 0
        if not left:
            yield number, 0, values[start], 0, 0
            continue
        yield number, slots[slot] & 255, (slots[slot] >> BIN_SHIFT & 255) + 0.5, last + 1, last + 2
        pending += [
            (last + 2, slot + left, start + left, size - left),
            (last + 1, slot + 1, start, left),
        ]
        last += 2


def _onnx(trees: list[list[Node]]) -> Callable[[np.ndarray], Any]:
    rows = [(tree, *node) for tree, nodes in enumerate(trees) for node in nodes]
    tree_ids, numbers, features, values, lefts, rights = zip(*rows, strict=True)
    leaves = [row for row in rows if not row[4]]
    node = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1,
        nodes_treeids=tree_ids, nodes_nodeids=numbers, nodes_featureids=features,
        nodes_values=values, nodes_truenodeids=lefts, nodes_falsenodeids=rights,
        nodes_modes=["BRANCH_LEQ" if left else "LEAF" for left in lefts],
        target_treeids=[row[0] for row in leaves], target_nodeids=[row[1] for row in leaves],
        target_ids=[0] * len(leaves), target_weights=[row[3] for row in leaves],
    )  # fmt: skip
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "forest", [x], [y])
    model = helper.make_model(graph, opset_imports=versions, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda rows: session.run(None, {"x": rows})[0]


def _treelite(trees: list[list[Node]]) -> Callable[[np.ndarray], Any]:
    n = len(trees)
    builder = model_builder.ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=model_builder.Metadata(N_FEATURES, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=model_builder.TreeAnnotation(n, [0] * n, [0] * n),
        postprocessor=model_builder.PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    for nodes in trees:
        builder.start_tree()
        for number, feature, value, left, right in nodes:
            builder.start_node(number)
            if left:
                builder.numerical_test(
                    feature, value, default_left=True, opname="<=",
                    left_child_key=left, right_child_key=right,
                )  # fmt: skip
            else:
                builder.leaf(value)
            builder.end_node()
        builder.end_tree()
    model = builder.commit()
    return lambda rows: treelite.gtil.predict(model, rows, nthread=1)


def _microseconds(predict: Callable[[np.ndarray], Any], rows: np.ndarray, size: int) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        for start in range(0, len(rows), size):
            predict(rows[start : start + size])
        times.append((time.perf_counter() - started) / len(rows) * 1e6)
    return float(np.median(times))


def main() -> None:
    """Print a Markdown table. All three sum the same leaves, and must agree."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--system", type=parse_system, default="tetragonal")
    arguments = parser.parse_args()
    model = store.load(arguments.models)
    cells = [parse(text) for text in islice(formulas(), 2000)]
    searches = np.array([Search(measured=0, part=arguments.system)] * len(cells))
    bins = model.cell_queries(Contents.of(cells, [2] * len(cells)), searches).bins
    first, end = model.cell_forest.starts[arguments.system : arguments.system + 2]
    slots = model.cell_forest.slots[:, first:end].copy()
    items = np.tile(np.arange(slots.shape[1], dtype=np.float32), (len(slots), 1))
    print("| Trees | Walker | µs a row, one at a time | µs a row, 1,000 at a time |")
    print("| --- | --- | --- | --- |")
    for name, ours in [("cell forest", BoostedTrees(slots, items)), ("volume model", model.volume)]:
        trees = [
            list(_nodes(*pair))
            for pair in zip(ours.slots.tolist(), ours.values.tolist(), strict=True)
        ]
        expected = ours.predict(bins)
        walkers: list[tuple[str, Callable[[np.ndarray], Any], np.ndarray]] = [
            ("mlattice", ours.predict, bins),
            ("ONNX Runtime", _onnx(trees), bins.astype(np.float32)),
            ("Treelite", _treelite(trees), bins.astype(np.float32)),
        ]
        for walker, predict, rows in walkers:
            np.testing.assert_allclose(np.ravel(predict(rows)), expected, rtol=1e-6, atol=1e-5)
            single, batch = (_microseconds(predict, rows, size) for size in (1, 1000))
            print(f"| {name} | {walker} | {single:.1f} | {batch:.1f} |")


if __name__ == "__main__":
    main()
