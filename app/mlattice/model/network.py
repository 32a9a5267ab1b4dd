"""The small network that weighs and corrects a query's neighbours.

It is written once, for one query and any NumPy-like module `xp`: Numba compiles it to serve, and
JAX maps it over a batch to fit it. So a request gets the same answer alone as in a batch.
"""

from typing import Any, NamedTuple

import numpy as np

from mlattice.jit import shared
from mlattice.model.cells import CODE_SIZE, N_SLOTS
from mlattice.model.comparison import N_FLAGS, N_PAIRS, N_TERMS, PAIR_SIZE, Comparison
from mlattice.model.features import LAST_ELEMENT, N_FEATURES
from mlattice.model.matrices import Array, product

# Numba would take a plain number for a double, and compute in doubles from there on.
_ZERO, _ONE, _EDGE, _LEAST_SUPPORT, _LEAST_ODDS = np.array([0, 1, 6, 1e-4, -20], np.float32)
_SUM_OF_PAIRS = np.ones((1, N_PAIRS), np.float32)


class Network(NamedTuple):
    """The weights. `Layout.shapes` gives their shapes."""

    mean: Array
    scale: Array
    tower: Array
    flags: Array
    query: Array
    encoder: Array
    encoder_bias: Array
    code: Array
    elements: Array
    amounts: Array
    query_to_elements: Array
    classes: Array
    inputs: Array
    groups: Array
    query_to_neighbours: Array
    alone: Array
    first_logit: Array
    together: Array
    overall: Array
    last: Array
    outputs: Array
    output_bias: Array
    confidence: Array
    code_to_volume: Array


class Layout(NamedTuple):
    """The widths of a network's layers."""

    tower: int
    encoder: int
    pairs: int
    state: int
    outputs: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each of a `Network`'s arrays."""
        tower, encoder, pairs, state, outputs = self
        return {
            "mean": (N_FEATURES,),
            "scale": (N_FEATURES,),
            "tower": (N_FEATURES, tower),
            "flags": (N_FLAGS, tower),
            "query": (tower, state),
            "encoder": (N_FEATURES, encoder),
            "encoder_bias": (encoder,),
            "code": (encoder, CODE_SIZE),
            "elements": (LAST_ELEMENT + 1, pairs),
            "amounts": (2, pairs),
            "query_to_elements": (state, pairs),
            "classes": (PAIR_SIZE - N_SLOTS, pairs),
            "inputs": (N_TERMS + 2 * CODE_SIZE + pairs, state),
            "groups": (231, state),
            "query_to_neighbours": (state, state),
            "alone": (state, state),
            "first_logit": (state, 1),
            "together": (2 * state + 2, state),
            "overall": (state, state),
            "last": (state, state),
            "outputs": (state, outputs),
            "output_bias": (outputs,),
            "confidence": (state, 2),
            "code_to_volume": (CODE_SIZE, 1),
        }


def constant(outputs: np.ndarray) -> Network:
    """For a model that has no network: the votes alone weigh the neighbours, and are trusted."""
    shapes = Layout(1, 1, 1, 1, len(outputs)).shapes()
    w = Network(**{name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    w.groups[:], w.confidence[:], w.output_bias[:] = 1, -_LEAST_ODDS, outputs
    return w


class Outputs(NamedTuple):
    """What the network says of a query with k neighbours."""

    weights: Array  # (k, 2): each neighbour's, in two senses
    confidence: Array  # (2,): the chance that any is right, in the same senses
    neighbours: Array  # (k, output); the first two gave the weights
    differences: Array  # (k, code): the query's code less the neighbour's


@shared
def standardize(xp: Any, w: Network, features: Array) -> Array:
    """Features on a common scale. Those of a query far outside the data are held at its edge."""
    return xp.minimum(xp.maximum((features - w.mean) * w.scale, -_EDGE), _EDGE)


@shared
def encode(xp: Any, w: Network, standardized: Array) -> Array:
    """Cells' contents as a few numbers from -1 to 1, which stand in for their elements."""
    hidden = _relu(xp, product(standardized, w.encoder) + w.encoder_bias)
    return xp.tanh(product(hidden, w.code))


@shared
def _relu(xp: Any, values: Array) -> Array:
    return xp.maximum(values, _ZERO)


@shared
def _softmax(xp: Any, logits: Array) -> Array:
    weights = xp.exp(logits - logits.max())
    return weights / weights.sum()


@shared
def run(xp: Any, w: Network, seen: Comparison) -> Outputs:
    """Judge each neighbour alone, then let those that propose the same thing hear each other.

    A row is added to a matrix in a statement of its own, which Numba can vectorize.
    """
    k, x = len(seen.priors), standardize(xp, w, seen.features).reshape(1, -1)
    query = _relu(xp, product(x, w.tower) + product(seen.flags.reshape(1, -1), w.flags))
    query = _relu(xp, product(query, w.query))
    differences = encode(xp, w, x) - seen.codes

    # Each of the query's elements meets the class and count of the element that it replaces.
    elements = w.elements[seen.elements] + product(seen.amounts, w.amounts)
    elements += product(query, w.query_to_elements)
    pairs = _relu(xp, product(seen.pairs, xp.concatenate((elements, w.classes))))
    pooled = product(_SUM_OF_PAIRS, pairs.reshape(N_PAIRS, -1)).reshape(k, -1)

    inputs = xp.concatenate((seen.terms, differences, xp.abs(differences), pooled), axis=1)
    state = product(inputs, w.inputs)
    state += w.groups[seen.groups]
    state += product(query, w.query_to_neighbours)
    state = _relu(xp, state)
    state += _relu(xp, product(state, w.alone))

    logits = seen.priors + product(state, w.first_logit)[:, 0]
    weights, like, same = _softmax(xp, logits).reshape(1, k), seen.likeness[0], seen.likeness[1]
    support = xp.concatenate((product(weights, like), product(weights, same))) + _LEAST_SUPPORT
    shares = product((_ONE / support[0]).reshape(k, 1), weights)
    shares *= like
    overall = product(weights, state)
    joined = xp.concatenate((state, product(shares, state), xp.log(support).T), axis=1)
    state = product(joined, w.together)
    state += product(overall, w.overall)
    state = _relu(xp, state)
    state += _relu(xp, product(state, w.last))

    out = product(state, w.outputs)
    out += w.output_bias
    senses = _softmax(xp, seen.priors + out[:, 0]), _softmax(xp, seen.priors + out[:, 1])
    odds = xp.maximum(product(overall, w.confidence)[0], _LEAST_ODDS)
    return Outputs(xp.column_stack(senses), _ONE / (_ONE + xp.exp(-odds)), out, differences)
