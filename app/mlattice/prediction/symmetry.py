"""Infers what a request leaves open: the space group, the crystal system and z."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import GROUP_RANGES
from mlattice.limits import MAX_ATOMS
from mlattice.model.comparison import Queries
from mlattice.model.forest import PATTERN, Search
from mlattice.model.model import Model
from mlattice.model.symmetry import tally
from mlattice.prediction.isomorphism import shared_phases
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import Reduced, fitting_zs, group_range, reduced_formula

_UNSEEN = 0.002
"""The chance of the likeliest label that got no vote. The nth such label gets 1/n of it."""
_LABELS_TRIED = 300
"""How far down the training labels the search for one that fits goes."""
_EITHER_HAND = EITHER_HAND.tolist()


class Label(NamedTuple):
    """A space group and z, which counts the formula as written, with its raw chance."""

    group: int
    z: float
    chance: float


class Symmetry(NamedTuple):
    """What was inferred for a query."""

    labels: list[Label]
    """Never empty. The first is in the likeliest crystal system and z."""
    chance: float
    """Raw, of that system and z."""


def infer_symmetries(
    queries: Sequence[Query],
    reduced: Queries,
    model: Model,
    most: Sequence[int],
    patterns: Sequence[int] | int = 0,
) -> list[Symmetry]:
    """Up to `most[i]` labels that obey each query. `reduced` is from `recognize`.

    `patterns` are those of the searches: see `Search.pattern`.
    """
    reduced = reduced.asking(np.array([tuple(_search(query)) for query in queries]))
    reduced.searches[:, PATTERN] = patterns
    merging = np.array([query.merging for query in queries])
    units = np.array([1 if q.is_percent else max(round(1 / q.scale), 1) for q in queries], float)

    votes, shared = model.vote(reduced, merging), _phases_of_ends(queries, reduced, model)
    voted = tally(votes if shared is None else votes.joined_by(shared), units)
    rows = zip(voted.labels[:, : max(most)].tolist(), voted.counts.tolist(), strict=True)
    symmetries = []
    for i, (query, (found, count)) in enumerate(zip(queries, rows, strict=True)):
        labels = [
            Label(query.group or int(group), query.z or round(z * query.scale, 9), chance)
            for group, z, chance in found[: min(count, most[i])]
        ]
        if len(labels) < (1 if query.group and labels else most[i]):
            formula = reduced_formula(reduced, i)
            labels += islice(unseen_labels(query, formula, model, labels), most[i] - len(labels))
            labels = labels or [_last_resort(query, formula, model)]
        symmetries.append(Symmetry(labels, voted.firsts.item(i) or _UNSEEN))
    return symmetries


def _phases_of_ends(queries: Sequence[Query], reduced: Queries, model: Model) -> np.ndarray | None:
    """(n, 4): each query's `SharedPhase` if that obeys it, or zeros. None if no query has one."""
    phases = shared_phases(queries, model)
    if not phases:
        return None
    rows = np.zeros((len(queries), 4))
    for i, phase in phases.items():
        search = _search(queries[i])
        if (
            search.first_group <= phase.group <= search.last_group
            and phase.z <= search.highest_z
            and phase.z % search.z_step == 0
            and reduced_formula(reduced, i).may_take(phase.group, phase.z, search.measured)
        ):
            rows[i] = phase
    return rows


def _search(query: Query) -> Search:
    if query.z:
        step = highest = max(round(query.z / query.scale), 1)
    else:
        step, highest = query.z_step, MAX_ATOMS
    return Search(query.measured, 0, *group_range(query), step, highest)


def unseen_labels(
    query: Query, formula: Reduced, model: Model, seen: Sequence[Label]
) -> Iterator[Label]:
    """Other labels that obey the query, most frequent in training first, for when votes run out."""
    tried = {(_EITHER_HAND[label.group], label.z) for label in seen}
    for group, reduced_z in model.common_labels(*group_range(query)):
        z = query.z or round(math.lcm(reduced_z, query.z_step) * query.scale, 9)
        if (_EITHER_HAND[group], z) not in tried and z * query.formula.n_atoms <= MAX_ATOMS:
            tried.add((_EITHER_HAND[group], z))
            if formula.may_take(group, z / query.scale, query.measured):
                yield Label(query.group or group, z, _UNSEEN / len(tried))
            if len(tried) >= _LABELS_TRIED:
                return


def _last_resort(query: Query, formula: Reduced, model: Model) -> Label:
    """For counts that fit no space group of the training cells."""
    if query.group:
        return Label(query.group, next(fitting_zs(query, formula, query.group)), _UNSEEN)
    system = model.systems[0] if query.system is None else query.system
    return Label(GROUP_RANGES[system][0], query.z or query.scale * query.z_step, _UNSEEN)
