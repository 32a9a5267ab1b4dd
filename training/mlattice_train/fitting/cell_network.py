"""Teaches the cell network. Each training cell is a query for the trees that never saw it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlattice.crystal.cell import HIT_EDGE
from mlattice.crystal.frames import to_lattice_axes
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import FREE_PARAMETERS, PARAMETERS
from mlattice.model import network, proposals
from mlattice.model.cells import describe
from mlattice.model.comparison import Queries
from mlattice.model.features import LOG_VOLUME
from mlattice.model.forest import NOBODY, PART, searches_from
from mlattice.model.matrices import Array
from mlattice.model.model import Model
from mlattice.model.network import Layout, Network, Outputs
from mlattice.model.proposals import ANGLE_WIDTH, VOLUME, VOLUME_WIDTH, Borrowed
from mlattice.model.structure_types import NO_TYPE, StructureTypes
from mlattice_train.fitting.forests import Grown
from mlattice_train.fitting.networks import (
    BATCH,
    Batch,
    initial_weights,
    log_chance,
    log_loss,
    stacked,
    thinned,
    train,
    with_spares,
)

LAYOUT = Layout(tower=128, encoder=64, pairs=32, state=48, outputs=proposals.N_OUTPUTS)
EPOCHS = 20  # on set-aside cells, 30 did no better, and nor did a state of 64

# A lesson gives the crystal system, or the group, or the group and asks for a structure type.
_SYSTEM_GIVEN, _GROUP_GIVEN, _TYPE_WANTED = range(3)
_LESSON_ODDS = np.array([0.6, 0.25, 0.25])
_MEASURED_ODDS = 2.5
_DEGREES_OF_FREEDOM = 3.0
_IS_FREE = np.array([[name in free for name in PARAMETERS] for free in FREE_PARAMETERS], np.float32)


class _Answers(NamedTuple):
    borrowed: Borrowed
    values: Array  # (n, 7): the true shape and log volume per atom
    is_free: Array  # (n, 6): the parameters that the system leaves free
    same_label: Array  # (n, k): whether the neighbour has the true group or, if wanted, structure
    has_label: Array  # (n,): whether either is asked for


def fit_cell_network(
    model: Model, grown: Grown, excesses: np.ndarray, folds: np.ndarray, rng: np.random.Generator
) -> Network:
    """The weights. `excesses[fold]` are a boosted model's, fitted without that fold's cells."""
    weights = initial_weights(LAYOUT, grown.records.features, rng)
    weights.output_bias[9:11] = 0.2, 0.3  # some trust in a neighbour's excess and residual
    batches = _batches(model, grown, excesses, folds, weights, rng)
    return train(weights, batches, EPOCHS * len(folds) // BATCH, _loss, "cell", rng)


def _searches(grown: Grown, rows: np.ndarray, lessons: np.ndarray) -> np.ndarray:
    cells, has_group = grown.forest.cells[rows], lessons != _SYSTEM_GIVEN
    return searches_from(
        measured=cells["measured"],
        part=grown.records.table["system"].to_numpy()[rows],
        first_group=np.where(has_group, EITHER_HAND[cells["group"]], 1),
        last_group=np.where(has_group, EITHER_HAND[cells["group"]], 230),
        pattern=cells["pattern"] * (lessons == _TYPE_WANTED),
        skipped_trees=grown.growers[rows],
        compound=grown.compounds[rows],
    )


def _structure_ids(types: StructureTypes, cells: np.ndarray) -> np.ndarray:
    """A number that cells share if they put their elements, in order, on one structure's sites."""
    ids: dict[tuple[int, ...], int] = {}
    result = np.full(len(cells), NO_TYPE)
    for row in np.flatnonzero(cells["type"] != NO_TYPE):
        elements = np.argsort(cells["roles"][row, : cells["n_elements"][row]]).tolist()
        result[row] = ids.setdefault(types.structure_key(cells["type"][row], elements), len(ids))
    return result


def _batches(
    model: Model,
    grown: Grown,
    excesses: np.ndarray,
    folds: np.ndarray,
    weights: Network,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    _, contents, features, cells = grown.records
    described, slots = describe(model.elements, contents)
    is_possible = np.ones((len(cells), 3), bool)
    is_possible[:, _TYPE_WANTED] = cells["type"] != NO_TYPE
    rows, lessons = is_possible.nonzero()
    searches = _searches(grown, rows, lessons)
    everything = Queries(contents, features, grown.bins, described, slots, searches[: len(cells)])
    queries = everything.take(rows).asking(searches)
    near = model.cell_neighbours(queries, with_spares(proposals.BREADTH), grown.compounds)
    odds = _LESSON_ODDS[lessons] * np.where(cells["measured"][rows], _MEASURED_ODDS, 1)
    odds *= near.rows[:, 0] != NOBODY
    standardized = network.standardize(np, weights, features)
    structures = _structure_ids(model.types, cells)
    by_fold = [cells.copy() for _ in excesses]
    for own, excess in zip(by_fold, excesses, strict=True):
        own["residual"] = cells["excess"] - excess

    def batch(chosen: np.ndarray, fold: int) -> Batch:
        own, lesson, systems = rows[chosen], lessons[chosen], searches[chosen, PART]
        asked = queries.take(chosen)
        asked.cells["excess"] = excesses[fold, own]
        asked.cells["log_volume"] = excesses[fold, own] + features[own, LOG_VOLUME]
        neighbours = thinned(near, chosen, rng)
        each = [proposals.compare_cells(asked, neighbours, i, by_fold[fold]) for i in range(BATCH)]
        seen, borrowed = map(stacked, zip(*each, strict=True))
        values = np.c_[cells["shape"][own], cells["log_volume"][own]]
        for true, query, system in zip(values, asked.cells, systems.tolist(), strict=True):
            if system < 3 and proposals.on_lattice_axes(query, system):
                to_lattice_axes(true, system)
        same_label = np.where(
            (lesson == _TYPE_WANTED)[:, None],
            structures[neighbours.rows] == structures[own, None],
            EITHER_HAND[seen.groups] == EITHER_HAND[cells["group"][own, None]],
        ) & (neighbours.rows != NOBODY)
        answers = _Answers(borrowed, values, _IS_FREE[systems], same_label, lesson != _GROUP_GIVEN)
        return Batch(seen, standardized[neighbours.rows], answers)

    while True:
        draws = [
            rng.choice(len(rows), (100, BATCH), p=own / own.sum())
            for own in (odds * (folds[rows] == fold) for fold in range(len(excesses)))
        ]
        for chosen in zip(*draws, strict=True):
            yield from map(batch, chosen, range(len(excesses)), strict=True)


def _parameters(values: Array) -> Array:
    """Log edges, up to a constant of the cell, and angles."""
    return values[..., :6] + values[..., VOLUME:] * np.repeat([1 / 3, 0], 3).astype(np.float32)


def _log_density(errors: Array, widths: Array, is_free: Array) -> Array:
    """Of Student's t in the free dimensions, whose heavy tails forgive a wrong structure type."""
    squares = ((errors / widths) ** 2 * is_free).sum(axis=-1)
    power = (_DEGREES_OF_FREEDOM + is_free.sum(axis=-1)) / 2
    return -power * jnp.log1p(squares / _DEGREES_OF_FREEDOM) - (jnp.log(widths) * is_free).sum(-1)


def _loss(w: Network, outputs: Outputs, batch: Batch) -> Array:
    """The mixture's likelihood, the error of the right mode's mean, and that of the volume."""
    answers: _Answers = batch.answers
    values, widths, weights, confidence = jax.vmap(partial(proposals.corrected, jnp, w))(
        outputs, answers.borrowed
    )
    is_free, shares = answers.is_free[:, None], weights[..., 0]
    errors = _parameters(values) - _parameters(answers.values)[:, None]
    density = _log_density(errors, widths[..., [0, 1, 2, *[ANGLE_WIDTH] * 3]], is_free)
    mixture = -jax.nn.logsumexp(jnp.log(shares + 1e-12) + density, axis=1)
    mixture /= jnp.sqrt(answers.is_free.sum(axis=1))

    gaps = jax.lax.stop_gradient(jnp.abs(errors).max(axis=2))
    is_hit = (gaps < HIT_EDGE) & (batch.seen.groups > 0)
    members = shares * (gaps < 2 * HIT_EDGE) / jax.lax.stop_gradient(widths[..., :3].mean(axis=2))
    mean_errors = (members[..., None] * errors).sum(axis=1) / (members.sum(axis=1)[:, None] + 1e-2)
    mode = jnp.log(jnp.abs(mean_errors[:, :3]) + 0.004).mean(axis=1)
    mode = (mode - np.log(0.004)) * (jax.lax.stop_gradient(members.sum(axis=1)) > 1.0)

    volume_errors = values[..., VOLUME] - answers.values[:, VOLUME:]
    volume = jnp.abs((shares * volume_errors).sum(axis=1))
    own_density = _log_density(
        jax.lax.stop_gradient(volume_errors)[..., None], widths[..., VOLUME_WIDTH:], np.ones(1)
    )
    spread = -(jax.lax.stop_gradient(shares) * own_density).sum(axis=1)

    label = log_loss(confidence[:, 1], answers.same_label.any(axis=1)) * 0.3
    label -= log_chance(weights[..., 1], answers.same_label)
    hit = log_loss(confidence[:, 0], is_hit.any(axis=1)) * 0.3 - log_chance(shares, is_hit) * 0.3
    total = (
        mixture + 0.7 * mode + 12 * volume + 0.1 * spread + hit + 0.7 * label * answers.has_label
    )
    return total.mean()
