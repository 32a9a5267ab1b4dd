"""Fits a network's weights with JAX, on one core."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from mlattice.model import network
from mlattice.model.cells import CODE_SIZE, N_SLOTS
from mlattice.model.comparison import N_FLAGS, N_TERMS, PAIR_SIZE, Comparison
from mlattice.model.features import (
    ATOMIC_FRACTIONS,
    COUNTS_HASH,
    LAST_ELEMENT,
    MEASURED,
    N_FEATURES,
    REDUCED_COUNTS_HASH,
    SYSTEM,
)
from mlattice.model.forest import NOBODY, Neighbours
from mlattice.model.network import Array, Network, Outputs

BATCH = 256
_PEAK_RATE, _WEIGHT_DECAY = 0.008, 0.12
# A network soon learns its training compounds by heart. So each step drops some neighbours, and
# some of the inputs of the layers that see the query alone.
_DROPPED_NEIGHBOURS, _DROPPED_INPUTS = 0.12, 0.25
_QUERY_LAYERS = ("tower", "query")
_FRACTION_SCALE = 4.0  # an atomic fraction is mostly 0, so its own spread would be no guide
_PLAIN = ("elements", "groups", "amounts", "classes", "outputs", "first_logit", "confidence")
"""Tables and thin matrices, which Adam fits. Muon fits the other matrices."""


class Layout(NamedTuple):
    """The widths of a network's layers."""

    tower: int
    encoder: int
    pairs: int
    state: int
    outputs: int


class Batch(NamedTuple):
    """Queries beside their neighbours, and what the loss needs to know of the answers."""

    seen: Comparison
    neighbour_features: Array  # (n, k, feature), standardized: their codes are being learned
    answers: Any


Loss = Callable[[Network, Outputs, Batch], Array]


def initial_weights(
    layout: Layout, features: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Random weights with small outputs, so that the first answers are the forest's own."""
    tower, encoder, pairs, state, outputs = layout
    shapes = {
        "tower": (N_FEATURES, tower, 1.0),
        "flags": (N_FLAGS, tower, 1.0),
        "query": (tower, state, 1.4),
        "encoder": (N_FEATURES, encoder, 1.0),
        "code": (encoder, CODE_SIZE, 0.5),
        "elements": (LAST_ELEMENT + 1, pairs, 3.0),
        "amounts": (2, pairs, 0.5),
        "query_to_elements": (state, pairs, 0.3),
        "classes": (PAIR_SIZE - N_SLOTS, pairs, 1.4),
        "inputs": (N_TERMS + 2 * CODE_SIZE + pairs, state, 1.2),
        "groups": (231, state, 0.5),
        "query_to_neighbours": (state, state, 0.5),
        "alone": (state, state, 0.5),
        "first_logit": (state, 1, 0.1),
        "together": (2 * state + 2, state, 1.0),
        "overall": (state, state, 0.3),
        "last": (state, state, 0.5),
        "outputs": (state, outputs, 0.03),
        "confidence": (state, 2, 0.1),
        "code_to_volume": (CODE_SIZE, 1, 0.01),
    }
    weights = {
        name: rng.normal(0, gain / np.sqrt(rows), (rows, columns))
        for name, (rows, columns, gain) in shapes.items()
    }
    weights |= {"encoder_bias": np.zeros(encoder), "output_bias": np.zeros(outputs)}
    mean, scale = features.mean(axis=0, dtype=float), 1 / (features.std(axis=0, dtype=float) + 1e-3)
    mean[ATOMIC_FRACTIONS:], scale[ATOMIC_FRACTIONS:] = 0, _FRACTION_SCALE
    scale[[COUNTS_HASH, REDUCED_COUNTS_HASH, SYSTEM, MEASURED]] = 0  # no measures of chemistry
    weights |= {"mean": mean, "scale": scale}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def train(
    weights: Network,
    batches: Iterator[Batch],
    steps: int,
    loss: Loss,
    name: str,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """`weights` after `steps` of the `batches`."""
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
        w = learned | fixed | {key: learned[key] * mask for key, mask in kept.items()}
        seen = batch.seen._replace(codes=network.encode(jnp, w, batch.neighbour_features))
        return loss(w, network.run(jnp, w, seen), batch)

    @jax.jit
    def step(
        learned: dict[str, Array], state: Any, batch: Batch, kept: Any
    ) -> tuple[Any, Any, Array]:
        value, gradient = jax.value_and_grad(total_loss)(learned, batch, kept)
        updates, state = optimizer.update(gradient, state, learned)
        return optax.apply_updates(learned, updates), state, value

    state, value = optimizer.init(learned), jnp.zeros(())
    for _ in tqdm(range(steps), f"{name} network", leave=False, disable=None):
        batch, kept = next(batches), {key: _mask(len(weights[key]), rng) for key in _QUERY_LAYERS}
        value.block_until_ready()  # so that no more than one batch waits
        learned, state, value = step(learned, state, batch, kept)
    return {key: np.asarray(value) for key, value in learned.items()} | fixed


def _mask(size: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((size, 1)) > _DROPPED_INPUTS) / np.float32(1 - _DROPPED_INPUTS)


def thinned(near: Neighbours, chosen: np.ndarray, rng: np.random.Generator) -> Neighbours:
    """The neighbours of the `chosen` queries, less a few at random where there are many."""
    rows, votes = near.rows[chosen], near.votes[chosen]
    is_dropped = (rng.random(rows.shape) < _DROPPED_NEIGHBOURS) & (rows[:, [8]] != NOBODY)
    rows[is_dropped], votes[is_dropped] = NOBODY, 0
    return Neighbours(rows, votes)


def log_chance(weights: Array, is_right: Array) -> Array:
    """The log of the weight on the right neighbours; 0 for a query that has none."""
    return jnp.log((weights * is_right).sum(axis=1) + 1e-6) * is_right.any(axis=1)


def log_loss(chance: Array, happened: Array) -> Array:
    """The cross-entropy of a predicted chance."""
    return -jnp.log(jnp.where(happened, chance, 1 - chance) + 1e-6)
