"""Infers what a request leaves open: the space group, the crystal system and z."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mlattice.chemistry.formula import common_factor
from mlattice.crystal.systems import GROUP_RANGES, SYSTEM_OF_GROUP
from mlattice.crystal.wyckoff import OPERATIONS
from mlattice.limits import MAX_ATOMS
from mlattice.model.calibration import INFERENCE
from mlattice.model.model import Model
from mlattice.model.symmetry import Label
from mlattice.prediction.query import Query

Votes = dict[Label, float]
"""A raw probability for each space group and z, where z counts the formula as written."""

_DOUBT = 0.02
"""Added to the forest's whole vote, which is about 1, so that a few faint votes prove little."""
_UNSEEN = 0.002
"""The share of the likeliest label that got no vote. The nth such label gets 1/n of it."""
_LABELS_TRIED = 600
"""How far down the training labels the search for one that fits goes."""
_DISORDER_ONSET = 2.0
"""Sites count as fully mixed once the counts lie 1/this, in all, from whole numbers."""
_FLATTENING, _SYMMETRY_BIAS = 0.5, 0.6
"""At full mixing, exponents: the vote's loses the first; operations per formula get the second."""


class Symmetry(NamedTuple):
    """A query's crystal system and z, as given or inferred."""

    system: int
    z: int
    probability: float
    """That what was inferred is right."""
    votes: Votes
    """Empty where both were given."""


def infer_symmetry(query: Query, model: Model) -> Symmetry:
    """The most probable crystal system and z that obey `query`."""
    if query.system is not None and query.z is not None:
        return Symmetry(query.system, query.z, 1.0, {})
    votes = _vote(query, model)
    system, z, share = _most_probable(votes)
    [probability] = model.calibration.probabilities([share], INFERENCE, query.mode)
    return Symmetry(system, z, round(probability, 4), votes)


def _vote(query: Query, model: Model) -> Votes:
    """The symmetry forest's vote on the labels that obey the query; never empty."""
    first, last = (1, 230) if query.system is None else GROUP_RANGES[query.system]
    if query.group:
        first = last = query.group
    unit = query.mixture.unit
    votes: Votes = {}
    for numbers, counts, weight in query.mixture.members:
        factor = common_factor(counts.tolist())
        reduced = counts / factor
        if query.z:
            step = highest = factor * query.z // unit
        else:
            step, highest = factor, int(MAX_ATOMS / (query.formula.n_atoms * unit)) * factor
        only = first, last, step, highest
        labels = model.symmetry.labels(model.elements.features(numbers, reduced), reduced, only)
        scale = weight / (sum(labels.values()) + _DOUBT)
        for (group, z), share in labels.items():
            label = group, z // factor * unit
            votes[label] = votes.get(label, 0) + share * scale
    if votes and not query.formula.is_whole:
        votes = _with_disorder(votes, query)
    return votes or dict(islice(unseen_labels(query, model), 3)) or _last_resort(query, model)


def _with_disorder(votes: Votes, query: Query) -> Votes:
    """End members vote for their ordered ground states, whose distortions disorder averages out.

    So the vote is flattened, and leans to more symmetry per formula unit, the more the sites mix.
    """
    disorder = min(1.0, _DISORDER_ONSET * sum(min(n % 1, -n % 1) for n in query.formula.counts))
    leaning = {
        (group, z): share ** (1 - _FLATTENING * disorder)
        * (OPERATIONS[group] / z) ** (_SYMMETRY_BIAS * disorder)
        for (group, z), share in votes.items()
    }
    scale = sum(votes.values()) / sum(leaning.values())
    return {label: share * scale for label, share in leaning.items()}


def unseen_labels(query: Query, model: Model) -> Iterator[tuple[Label, float]]:
    """Labels that obey the query, most frequent in training first, for when votes run out."""
    labels = model.symmetry.common
    if query.system is not None:
        first, last = (query.group,) * 2 if query.group else GROUP_RANGES[query.system]
        labels = labels[(labels[:, 0] >= first) & (labels[:, 0] <= last)]
    factor = common_factor(query.mixture.members[0].counts.tolist())
    tried = set()
    for group, reduced_z in labels[:_LABELS_TRIED].tolist():
        label = group, query.z or math.lcm(reduced_z, factor) // factor * query.mixture.unit
        if label not in tried:
            tried.add(label)
            if query.fits(*label):
                yield label, _UNSEEN / len(tried)


def _last_resort(query: Query, model: Model) -> Votes:
    """For counts that fit no space group of the training cells."""
    if query.group:
        [z] = query.fitting_zs(query.group, 1)
        return {(query.group, z): _UNSEEN}
    system = min(model.forests) if query.system is None else query.system
    return {(GROUP_RANGES[system][0], query.z or query.mixture.unit): _UNSEEN}


def _most_probable(votes: Votes) -> tuple[int, int, float]:
    """The crystal system and z that get the most votes together, and their share."""
    totals: Votes = {}
    for (group, z), share in votes.items():
        key = SYSTEM_OF_GROUP[group], z
        totals[key] = totals[key] + share if key in totals else share
    best = max(totals, key=totals.__getitem__)
    return *best, totals[best]
