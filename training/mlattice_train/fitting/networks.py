"""Fits a network's weights with JAX, on one core."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from mlattice.model import network
from mlattice.model.comparison import Comparison
from mlattice.model.features import (
    ATOMIC_FRACTIONS,
    COUNTS_HASH,
    MEASURED,
    REDUCED_COUNTS_HASH,
    SYSTEM,
)
from mlattice.model.forest import AS_WRITTEN, NOBODY, READING, Breadth, Neighbours
from mlattice.model.matrices import Array
from mlattice.model.network import Layout, Network, Outputs

BATCH = 256
_PARTS = 4
"""Of a batch. A whole one needs over 32 MB, which glibc would map and fault in at every step."""
_PEAK_RATE, _WEIGHT_DECAY = 0.008, 0.15
# A network soon learns its training compounds by heart. So each step drops some neighbours, and
# some of the inputs of the layers that see a cell's contents.
_DROPPED_NEIGHBOURS, _SPARE_NEIGHBOURS = 0.3, 16
_DROPPED_INPUTS = {"tower": 0.35, "query": 0.35, "encoder": 0.1}
_FRACTION_SCALE = 4.0  # an atomic fraction is mostly 0, so its own spread would be no guide
_PLAIN = ("elements", "groups", "amounts", "classes", "outputs", "first_logit", "confidence")
"""Tables and thin matrices, which Adam fits. Muon fits the other matrices."""
_GAINS = {
    "tower": 1.0, "flags": 1.0, "query": 1.4, "encoder": 1.0, "code": 0.5, "elements": 3.0,
    "amounts": 0.5, "query_to_elements": 0.3, "classes": 1.4, "inputs": 1.2, "groups": 0.5,
    "query_to_neighbours": 0.5, "alone": 0.5, "first_logit": 0.1, "together": 1.0, "overall": 0.3,
    "last": 0.5, "outputs": 0.03, "confidence": 0.1, "code_to_volume": 0.01,
}  # fmt: skip
"""The size of each matrix's first, random outputs, for inputs of size 1."""


class Batch(NamedTuple):
    """Queries beside their neighbours, and what the loss needs to know of the answers."""

    seen: Comparison
    neighbour_features: Array  # (n, k, feature), standardized: their codes are being learned
    answers: Any


type Loss = Callable[[Network, Outputs, Batch], Array]


def stacked(parts: Sequence[Any]) -> Any:
    """Named tuples of one query each, as one with a first axis over the queries."""
    return type(parts[0])(*map(np.array, zip(*parts, strict=True)))


def initial_weights(layout: Layout, features: np.ndarray, rng: np.random.Generator) -> Network:
    """Random weights with small outputs, so that the first answers are the forest's own."""
    shapes = layout.shapes()
    weights = {name: np.zeros(shape) for name, shape in shapes.items()}
    for name, gain in _GAINS.items():
        weights[name] = rng.normal(0, gain / np.sqrt(shapes[name][0]), shapes[name])
    mean, scale = features.mean(axis=0, dtype=float), 1 / (features.std(axis=0, dtype=float) + 1e-3)
    mean[ATOMIC_FRACTIONS:], scale[ATOMIC_FRACTIONS:] = 0, _FRACTION_SCALE
    scale[[COUNTS_HASH, REDUCED_COUNTS_HASH, SYSTEM, MEASURED]] = 0  # no measures of chemistry
    weights |= {"mean": mean, "scale": scale}
    return Network(**{name: values.astype(np.float32) for name, values in weights.items()})


def train(
    start: Network,
    batches: Iterator[Batch],
    steps: int,
    loss: Loss,
    name: str,
    rng: np.random.Generator,
) -> Network:
    """The weights after `steps` of the `batches`."""
    weights = start._asdict()
    fixed = {key: weights[key] for key in ("mean", "scale")}
    learned = {key: jnp.asarray(value) for key, value in weights.items() if key not in fixed}
    warm_up = max(steps // 30, 1)
    rate = optax.join_schedules(
        [
            optax.linear_schedule(0, _PEAK_RATE, warm_up),
            optax.linear_schedule(_PEAK_RATE, 0, steps - warm_up),
        ],
        [warm_up],
    )
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.partition(
            {
                "muon": optax.contrib.muon(rate, weight_decay=_WEIGHT_DECAY),
                "adam": optax.adamw(lambda step: 0.4 * rate(step), weight_decay=_WEIGHT_DECAY),
            },
            {
                key: "adam" if key in _PLAIN or value.ndim < 2 or value.shape[1] == 1 else "muon"
                for key, value in learned.items()
            },
        ),
    )

    def total_loss(learned: dict[str, Array], batch: Batch, kept: dict[str, Array]) -> Array:
        w = Network(**learned | fixed | {key: learned[key] * mask for key, mask in kept.items()})
        seen = batch.seen._replace(codes=network.encode(jnp, w, batch.neighbour_features))
        return loss(w, jax.vmap(partial(network.run, jnp, w))(seen), batch)

    @jax.jit
    def step(
        learned: dict[str, Array], state: Any, batch: Batch, kept: Any
    ) -> tuple[Any, Any, Array]:
        parts = jax.tree.map(lambda array: array.reshape(_PARTS, -1, *array.shape[1:]), batch)
        each = jax.lax.map(lambda part: jax.value_and_grad(total_loss)(learned, part, kept), parts)
        value, gradient = jax.tree.map(lambda array: array.mean(axis=0), each)
        updates, state = optimizer.update(gradient, state, learned)
        return optax.apply_updates(learned, updates), state, value

    state, value = optimizer.init(learned), jnp.zeros(())
    for _ in tqdm(range(steps), f"{name} network", leave=False, disable=None):
        batch = next(batches)
        kept = {key: _mask(len(weights[key]), part, rng) for key, part in _DROPPED_INPUTS.items()}
        value.block_until_ready()  # so that no more than one batch waits
        learned, state, value = step(learned, state, batch, kept)
    return Network(**{key: np.array(value) for key, value in learned.items()} | fixed)


def _mask(size: int, dropped: float, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((size, 1)) > dropped) / np.float32(1 - dropped)


def with_spares(breadth: Breadth) -> Breadth:
    """For neighbours that will be `thinned`."""
    return breadth._replace(neighbours=breadth.neighbours + _SPARE_NEIGHBOURS)


def thinned(near: Neighbours, chosen: np.ndarray, rng: np.random.Generator) -> Neighbours:
    """The neighbours of the `chosen` queries. Where there are many, spares replace some."""
    rows, votes = near.rows[chosen], near.votes[chosen]
    is_dropped = (rng.random(rows.shape) < _DROPPED_NEIGHBOURS) & (rows[:, [8]] != NOBODY)
    rows[is_dropped], votes[is_dropped] = NOBODY, 0
    order = np.lexsort((votes[..., READING] == AS_WRITTEN, rows == NOBODY))
    kept = np.arange(len(rows))[:, None], order[:, : rows.shape[1] - _SPARE_NEIGHBOURS]
    return Neighbours(rows[kept], votes[kept])


def log_chance(weights: Array, is_right: Array) -> Array:
    """The log of the weight on the right neighbours; 0 for a query that has none."""
    return jnp.log((weights * is_right).sum(axis=1) + 1e-6) * is_right.any(axis=1)


def log_loss(chance: Array, happened: Array) -> Array:
    """The cross-entropy of a predicted chance."""
    return -jnp.log(jnp.where(happened, chance, 1 - chance) + 1e-6)
