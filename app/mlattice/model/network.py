"""The small network that weighs and corrects a query's neighbours.

It is written once, for any NumPy-like module `xp`: NumPy serves it, and JAX fits it.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlattice.model.comparison import N_PAIRS, Comparison

Array: TypeAlias = Any
Network: TypeAlias = Mapping[str, Array]
"""Weights by name. `fitting.networks` gives their shapes."""


class Outputs(NamedTuple):
    """What the network says of n queries with k neighbours each."""

    neighbours: Array  # (n, k, output); the first two are added to the log priors
    queries: Array  # (n, 2): log odds that the right answer is among them, in the same two senses
    differences: Array  # (n, k, code): the query's code less the neighbour's


@cache
def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    """NumPy takes the maximum with an array four times as fast as with a number."""
    return np.zeros(shape, np.float32)


def standardize(xp: Any, w: Network, features: Array) -> Array:
    """Features on a common scale. Those of a query far outside the data are held at its edge."""
    return xp.minimum(xp.maximum((features - w["mean"]) * w["scale"], -6.0), 6.0)


def encode(xp: Any, w: Network, standardized: Array) -> Array:
    """A cell's contents as a few numbers from -1 to 1, which stand in for its elements."""
    return xp.tanh(xp.maximum(standardized @ w["encoder"] + w["encoder_bias"], 0.0) @ w["code"])


def _softmax(xp: Any, logits: Array) -> Array:
    weights = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def weigh(xp: Any, outputs: Outputs, seen: Comparison) -> tuple[Array, Array]:
    """Each neighbour's weight (n, k, 2), and the chance (n, 2) that any is right."""
    # NumPy sums along a contiguous last axis several times as fast.
    logits = outputs.neighbours[..., :2].transpose(0, 2, 1).copy() + seen.priors[:, None]
    confidence = 1 / (1 + xp.exp(-xp.maximum(outputs.queries, -20.0)))
    return _softmax(xp, logits).transpose(0, 2, 1).copy(), confidence


def weigh_by_votes(seen: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """The same, for a model that has no network."""
    weights = _softmax(np, seen.priors)[..., None].repeat(2, axis=2)
    return weights, np.ones((len(weights), 2), np.float32)


def run(xp: Any, w: Network, seen: Comparison) -> Outputs:
    """Judge each neighbour alone, then let those that propose the same thing hear each other.

    Every product is a stack of one for each query. One large product would round differently
    with the size of the batch, and a request must get the same answer alone.
    """
    n, k = seen.priors.shape

    def relu(values: Array) -> Array:
        return xp.maximum(values, _zeros(values.shape[1:]))

    x = standardize(xp, w, seen.features[:, None])
    query = relu(relu(x @ w["tower"] + seen.flags[:, None] @ w["flags"]) @ w["query"])
    differences = encode(xp, w, x) - seen.codes

    # Each of the query's elements meets the class and count of the element that it replaces.
    elements = w["elements"][seen.elements] + seen.amounts @ w["amounts"]
    elements += query @ w["query_to_elements"]
    pairs = seen.pairs @ xp.concatenate([elements, w["classes"][None].repeat(n, axis=0)], axis=1)
    pooled = relu(pairs).reshape(n, N_PAIRS, k, -1).sum(axis=1)

    inputs = xp.concatenate([seen.terms, differences, xp.abs(differences), pooled], axis=2)
    state = relu(inputs @ w["inputs"] + w["groups"][seen.groups] + query @ w["query_to_neighbours"])
    state += relu(state @ w["alone"])

    weights = _softmax(xp, seen.priors + (state @ w["first_logit"])[..., 0])
    support = seen.likeness @ weights[:, None, :, None] + 1e-4
    alike = (seen.likeness[:, 0] * weights[:, None] / support[:, 0]) @ state
    overall = weights[:, None] @ state
    joined = xp.concatenate([state, alike, xp.log(support[..., 0]).transpose(0, 2, 1)], axis=2)
    state = relu(joined @ w["together"] + overall @ w["overall"])
    state += relu(state @ w["last"])
    confidence = (overall @ w["confidence"])[:, 0]
    return Outputs(state @ w["outputs"] + w["output_bias"], confidence, differences)
