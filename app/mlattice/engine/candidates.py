"""The most probable distinct cells, found best first so that unlikely ones cost nothing."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from mlattice.crystal.cell import is_hit, without_setting
from mlattice.crystal.systems import SYSTEM_OF_GROUP
from mlattice.engine.estimate import Estimator
from mlattice.engine.inference import Votes, unseen_labels
from mlattice.engine.query import Query
from mlattice.model.model import Model

_REPEAT_WORTH = 0.15
"""A search gains less from a candidate that half repeats an earlier one."""


class Found(NamedTuple):
    """A candidate with its raw probability; `cell` is a … gamma and the volume."""

    share: float
    group: int
    z: int
    cell: list[float]


def find(
    query: Query, model: Model, votes: Votes, estimator: Callable[[int, int], Estimator], most: int
) -> list[Found]:
    """Up to `most` candidates, most probable first. `estimator` takes a system and z."""
    order, is_open = count(), query.system is None or query.z is None
    # An entry is (-worth, tie-break, a label to expand or a candidate, whether it is marked down).
    queue: list[tuple[float, int, tuple[int, int] | Found, bool]] = [
        (-share, next(order), label, False) for label, share in votes.items()
    ]
    heapq.heapify(queue)
    last_place = sorted(votes.values())[-most] if len(votes) >= most else 0
    spare = (pair for pair in unseen_labels(query, model) if pair[0] not in votes)
    chosen: list[Found] = []
    while len(chosen) < most:
        if not queue:
            label, share = next(spare, (None, 0))
            if label is None:
                break
            queue.append((-share, next(order), label, False))
        worth, _, entry, marked_down = heapq.heappop(queue)
        if not isinstance(entry, Found):
            group, z = entry
            # Votes fit the end members, which is not yet the whole; and a lone one may be a guess.
            if not (query.formula.is_whole and len(votes) > 1) and not query.fits(group, z):
                continue
            many = most if query.group else min(most, 2 if is_open else 4)
            if is_open and -worth * _REPEAT_WORTH < last_place:
                many = 1  # a second cell could not get in
            cells = estimator(SYSTEM_OF_GROUP[group], z).distinct(group, many)
            for rank, (cell, part) in enumerate(cells):
                found = Found(-worth * part, group, z, cell)
                # A search that lacks the group or z gains from them even if the shape is off.
                gain = -worth if is_open and not rank else found.share
                heapq.heappush(queue, (-gain, next(order), found, False))
            continue
        alike = [
            earlier for earlier in chosen if earlier.group == entry.group and earlier.z == entry.z
        ]
        if any(is_hit(entry.cell, earlier.cell) for earlier in alike):
            continue
        # While the system or z is open, new labels matter most; after that, new shapes.
        if not marked_down and (alike if is_open else _repeats_shape(entry, chosen)):
            heapq.heappush(queue, (worth * _REPEAT_WORTH, next(order), entry, True))
        else:
            chosen.append(entry)
    return sorted(chosen, key=lambda found: -found.share)


def _repeats_shape(found: Found, chosen: list[Found]) -> bool:
    system = SYSTEM_OF_GROUP[found.group]
    cell = without_setting(found.cell, system)
    return any(is_hit(cell, without_setting(earlier.cell, system)) for earlier in chosen)
