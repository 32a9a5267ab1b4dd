"""Teaches the symmetry network. Each phase is a query for the trees that never saw it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import GROUP_RANGES, SYSTEM_OF_GROUP
from mlattice.limits import MAX_ATOMS
from mlattice.model import network, symmetry
from mlattice.model.features import Contents
from mlattice.model.forest import searches_from
from mlattice.model.matrices import Array
from mlattice.model.model import Model
from mlattice.model.network import Layout, Network, Outputs
from mlattice.model.readings import reductions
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
from mlattice_train.table import ground_states

LAYOUT = Layout(tower=128, encoder=64, pairs=32, state=48, outputs=symmetry.N_OUTPUTS)
EPOCHS = 20

_LESSON_ODDS = {None: 0.6, "system": 0.12, "space_group": 0.2, "reduced_z": 0.08}
"""By what a lesson gives, beside the formula."""
_MEASURED_ODDS = 2.0
_LARGEST_DENOMINATOR = 6
_SYSTEMS = np.array([SYSTEM_OF_GROUP.get(group, -1) for group in range(231)])


class _Lessons(NamedTuple):
    rows: np.ndarray
    contents: Contents
    zs: np.ndarray
    searches: np.ndarray
    odds: np.ndarray


def fit_symmetry_network(model: Model, grown: Grown, rng: np.random.Generator) -> Network:
    """The weights."""
    weights = initial_weights(LAYOUT, grown.records.features, rng)
    steps = EPOCHS * len(grown.compounds) // BATCH
    return train(weights, _batches(model, grown, weights, rng), steps, _loss, "symmetry", rng)


def _whole_multiples(counts: np.ndarray) -> np.ndarray:
    """For each row of fractional counts, a small number that makes them all whole; or 0."""
    multiples = np.zeros(len(counts))
    for multiple in range(_LARGEST_DENOMINATOR, 1, -1):
        scaled = counts * multiple
        is_whole = (np.abs(scaled - scaled.round()) < 0.021) & ((scaled > 0.5) | (counts == 0))
        multiples[is_whole.all(axis=1)] = multiple
    return multiples


def _lessons(model: Model, grown: Grown) -> _Lessons:
    """Every measured phase, and the most stable computed one that obeys what is given.

    A solid solution is also asked for in whole counts, as people write CoCrFeNi and CsPbBr2I.
    """
    table, (numbers, counts), _, cells = grown.records
    table = table.reset_index(drop=True)
    computed, measured = table[cells["measured"] == 0], np.flatnonzero(cells["measured"])
    multiples = _whole_multiples(counts) * (cells["pattern"] == 0) * cells["measured"]
    rewritten = np.flatnonzero(multiples)
    parts = []
    for given, odds in _LESSON_ODDS.items():
        stable = ground_states(computed, ["compound", given] if given else ["compound"]).index
        rows = np.r_[stable, measured]
        own = pd.DataFrame({"row": rows, "multiple": 0.0})
        if given != "reduced_z":
            own = pd.concat(
                [own, pd.DataFrame({"row": rewritten, "multiple": multiples[rewritten]})]
            )
        parts.append(own.assign(given=given or "", odds=odds))
    lessons = pd.concat(parts)
    rows, given, multiple = (lessons[name].to_numpy() for name in ("row", "given", "multiple"))
    written = np.where(multiple[:, None], (counts[rows] * multiple[:, None]).round(), counts[rows])
    scales = np.where(
        multiple, reductions(model.elements, Contents(numbers[rows], written))[:, 0], 1
    )
    zs = table["exact_z"].to_numpy()[rows] / (np.maximum(multiple, 1) * scales)

    own = cells[rows]
    groups = np.array(GROUP_RANGES)[table["system"].to_numpy()[rows]]
    groups[given == "space_group"] = EITHER_HAND[own["group"][given == "space_group", None]]
    groups[np.isin(given, ["", "reduced_z"])] = 1, 230
    searches = searches_from(
        measured=own["measured"],
        first_group=groups[:, 0],
        last_group=groups[:, 1],
        z_step=np.where(given == "reduced_z", own["z"], 1),
        highest_z=np.where(given == "reduced_z", own["z"], MAX_ATOMS),
        skipped_trees=grown.growers[rows],
        compound=grown.compounds[rows],
    )
    return _Lessons(
        rows,
        Contents(numbers[rows], (written * scales[:, None]).round(9)),
        zs,
        searches,
        lessons["odds"].to_numpy() * np.where(own["measured"], _MEASURED_ODDS, 1),
    )


def _batches(
    model: Model, grown: Grown, weights: Network, rng: np.random.Generator
) -> Iterator[Batch]:
    cells, lessons = grown.forest.cells, _lessons(model, grown)
    queries = model.symmetry_queries(lessons.contents, lessons.searches)
    scales = reductions(model.elements, lessons.contents)
    merging, breadth = scales[:, 1] / scales[:, 0], with_spares(symmetry.BREADTH)
    near = model.symmetry_neighbours(queries, merging, breadth, grown.compounds)
    standardized = network.standardize(np, weights, grown.records.features)
    while True:
        for chosen in rng.choice(len(scales), (300, BATCH), p=lessons.odds / lessons.odds.sum()):
            asked, neighbours = queries.take(chosen), thinned(near, chosen, rng)
            each = [symmetry.compare_labels(asked, neighbours, i, cells) for i in range(BATCH)]
            seen, zs = stacked([one[0] for one in each]), np.array([one[1] for one in each])
            same_z = np.abs(zs / lessons.zs[chosen, None] - 1) < 0.01
            groups = cells["group"][lessons.rows[chosen], None]
            is_right = np.stack(
                [
                    EITHER_HAND[seen.groups] == EITHER_HAND[groups],
                    _SYSTEMS[seen.groups] == _SYSTEMS[groups],
                ],
                2,
            )
            yield Batch(seen, standardized[neighbours.rows], is_right & same_z[..., None])


def _loss(_: Network, outputs: Outputs, batch: Batch) -> Array:
    """The chance of the true label, and of the true system and z."""
    weights, confidence, is_right = outputs.weights, outputs.confidence, batch.answers
    chances = log_chance(weights[..., :1], is_right)
    return (0.3 * log_loss(confidence, is_right.any(axis=1)) - chances).mean()
