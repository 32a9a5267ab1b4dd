"""A solid solution keeps the phase that its end members share: Si and Ge make Si0.5Ge0.5 diamond.

The forests see a solution's own neighbours and one parent, so they cannot tell that ends agree.
And a few vacancies or dopant atoms may change their host's group, but do not multiply its cell.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula, common_factor
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.model.model import Model
from mlattice.model.occupancy import FULL
from mlattice.model.symmetry import tally
from mlattice.prediction.end_members import MOST_UNLIKE, Member, members_of
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import are_known_compounds, reduced_compounds
from mlattice.prediction.sharing import Site, share_sites

_MOST_ENDS = 8
_LEAST_AGREEMENT = 0.75
"""The part of a solution that the agreeing ends make up. The others are dopants."""
_DILUTE = 0.85
"""An end that makes up this much of a solution is its host."""
_UNANIMOUS = 0.7
"""The phase's share of the vote if all the ends agree."""
_PACKINGS = (194, 225, 229)
"""Most metals have one of these, so it says little that two share it: Ni and Al make NiAl."""


class SharedPhase(NamedTuple):
    """A space group, the query's reduced formulas in its cell, and its share of the vote."""

    group: int
    z: float
    share: float
    is_host: bool


def shared_phases(queries: Sequence[Query], model: Model) -> dict[int, SharedPhase]:
    """By place: the phases of those queries that are dilute, or between isomorphous compounds."""
    solutions = {i: sites for i, query in enumerate(queries) if (sites := _sites(query, model))}
    mixtures = {i: _ends(sites) for i, sites in solutions.items()}
    ends = [member.formula for members in mixtures.values() for member in members]
    known = list(compress(ends, are_known_compounds(ends, model))) if ends else []
    if not known:
        return {}
    phases = dict(zip(known, _familiar_phases(known, model), strict=True))
    return {
        i: phase
        for i, members in mixtures.items()
        for phase in _agreed(solutions[i], members, phases)
    }


def _sites(query: Query, model: Model) -> list[Site]:
    """Those of the reduced formula, if its counts are fractional and its sites nearly full."""
    if query.is_whole or not query.measured or (query.group and query.z):
        return []
    sites = share_sites(query.formula, query.scale, query.scale, 1, model.elements.properties)
    n_ends = math.prod(len(site.atoms) for site in sites)
    return sites if n_ends <= _MOST_ENDS and _filling(sites) >= _DILUTE else []


def _filling(sites: list[Site]) -> float:
    return min(site.filling for site in sites)


def _ends(sites: list[Site]) -> list[Member]:
    """The end members, with their vacancies filled."""
    filled = [
        site._replace(atoms={number: n / site.filling for number, n in site.atoms.items()})
        for site in sites
    ]
    return members_of(filled, 1)


def _familiar_phases(compounds: list[Formula], model: Model) -> Iterator[tuple[int, float]]:
    """Each compound's likeliest group, and how many times its formula is in that cell."""
    ones = np.ones(len(compounds))
    firsts = tally(model.vote(reduced_compounds(compounds, model), ones), ones).labels[:, 0]
    for compound, (group, z, _) in zip(compounds, firsts.tolist(), strict=True):
        yield int(EITHER_HAND[int(group)]), z / common_factor(compound.counts)


def _agreed(
    sites: list[Site], members: list[Member], phases: dict[Formula, tuple[int, float]]
) -> Iterator[SharedPhase]:
    """At most one phase. For a share, its ends must show an exchange on each shared site."""
    is_solution = all(site.filling >= FULL and site.unlikeness < MOST_UNLIKE for site in sites)
    by_phase = defaultdict(list)
    for member in members:
        if member.formula in phases:
            by_phase[phases[member.formula]].append(member)
    for (group, z), ends in by_phase.items():
        agreement = sum(end.weight for end in ends)
        elements = {number for end in ends for number in end.formula.numbers}
        shared = [site.atoms.keys() for site in sites if len(site.atoms) > 1]
        shows_exchange = bool(shared) and all(len(own & elements) > 1 for own in shared)
        is_metal = len(sites) == 1 and group in _PACKINGS
        is_series = is_solution and agreement >= _LEAST_AGREEMENT and shows_exchange
        share = _UNANIMOUS * agreement**2 if is_series and not is_metal else 0.0
        is_host = max(end.weight for end in ends) * _filling(sites) >= _DILUTE
        if share or is_host:
            yield SharedPhase(group, z, share, is_host)
