"""The most probable distinct cells, found best first so that unlikely ones cost nothing."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from mlattice.crystal.cell import is_hit, without_setting
from mlattice.crystal.systems import SYSTEM_OF_GROUP
from mlattice.model.calibration import CANDIDATE
from mlattice.model.model import Model
from mlattice.model.symmetry import Label
from mlattice.prediction.estimate import Estimator
from mlattice.prediction.query import Query
from mlattice.prediction.symmetry import Symmetry, Votes, unseen_labels

_REPEAT_WORTH = 0.15
"""What a cell is worth to a structure search, against its share, if it half repeats another."""
_CELLS_OF_OPEN_LABEL, _CELLS_OF_GROUP = 2, 4
"""The most cells of one label, with the system or z open, and with only the space group open."""


class CandidateCell(NamedTuple):
    """A plausible cell: a … gamma and the volume."""

    probability: float
    group: int
    z: int
    cell: list[float]


def find_candidates(
    query: Query, symmetry: Symmetry, estimator: Estimator, model: Model
) -> list[CandidateCell]:
    """Up to `top_k` candidates, most probable first. `estimator` is that of `symmetry`."""
    if not query.request.top_k:
        return []
    search = _Search(query, symmetry, estimator, model)
    found = sorted(islice(search, query.request.top_k), key=lambda one: -one.probability)
    shares = [one.probability for one in found]
    chances = model.calibration.probabilities(shares, CANDIDATE, query.mode)
    total = max(1.0, sum(chances))
    return [
        CandidateCell(chance / total, one.group, one.z, one.cell)
        for one, chance in zip(found, chances, strict=True)
    ]


class _Search:
    """Yields distinct cells by their worth, each with its raw share of the vote as probability.

    The queue starts with labels. One that comes to the front is replaced by its cells.
    """

    def __init__(
        self, query: Query, symmetry: Symmetry, estimator: Estimator, model: Model
    ) -> None:
        self._query, self._model = query, model
        self._estimators = {(symmetry.system, symmetry.z): estimator}
        self._votes: Votes = symmetry.votes or estimator.group_votes()
        # (-worth, a tie-break, a label or a cell, whether it was marked down as a repeat)
        self._queue: list[tuple[float, int, Label | CandidateCell, bool]] = []
        self._arrivals = count()
        for label, share in self._votes.items():
            self._push(share, label)
        shares, wanted = sorted(self._votes.values()), query.request.top_k
        self._last_place = shares[-wanted] if len(shares) >= wanted else 0

    def __iter__(self) -> Iterator[CandidateCell]:
        chosen: list[CandidateCell] = []
        yield from self._drain(chosen)
        for label, share in unseen_labels(self._query, self._model):
            if label not in self._votes:
                self._push(share, label)
                yield from self._drain(chosen)

    def _push(self, worth: float, entry: Label | CandidateCell, *, repeats: bool = False) -> None:
        heapq.heappush(self._queue, (-worth, next(self._arrivals), entry, repeats))

    def _drain(self, chosen: list[CandidateCell]) -> Iterator[CandidateCell]:
        while self._queue:
            cost, _, entry, was_marked_down = heapq.heappop(self._queue)
            if not isinstance(entry, CandidateCell):
                self._expand(entry, -cost)
                continue
            same_label = [one for one in chosen if one.group == entry.group and one.z == entry.z]
            if any(is_hit(entry.cell, one.cell) for one in same_label):
                continue
            # While the system or z is open, new labels matter most; after that, new shapes.
            repeats = bool(same_label) if self._query.is_open else _repeats_shape(entry, chosen)
            if repeats and not was_marked_down:
                self._push(-cost * _REPEAT_WORTH, entry, repeats=True)
            else:
                chosen.append(entry)
                yield entry

    def _expand(self, label: Label, share: float) -> None:
        """Queue the cells of one space group and z."""
        query, (group, z) = self._query, label
        # Votes fit the end members, which is not yet the whole; and a lone one may be a guess.
        if not (query.formula.is_whole and len(self._votes) > 1) and not query.fits(group, z):
            return
        system = SYSTEM_OF_GROUP[group]
        if (system, z) not in self._estimators:
            self._estimators[system, z] = Estimator(query, system, z, self._model)
        cells = self._estimators[system, z].distinct(group, self._most_cells(share))
        for rank, (cell, part) in enumerate(cells):
            # A search that lacks the group or z gains from them even if the shape is off.
            worth = share if query.is_open and not rank else share * part
            self._push(worth, CandidateCell(share * part, group, z, cell))

    def _most_cells(self, share: float) -> int:
        query, wanted = self._query, self._query.request.top_k
        if query.is_open and share * _REPEAT_WORTH < self._last_place:
            return 1  # a second cell could not get in
        if query.group:
            return wanted
        return min(wanted, _CELLS_OF_OPEN_LABEL if query.is_open else _CELLS_OF_GROUP)


def _repeats_shape(found: CandidateCell, chosen: list[CandidateCell]) -> bool:
    system = SYSTEM_OF_GROUP[found.group]
    cell = without_setting(found.cell, system)
    return any(is_hit(cell, without_setting(earlier.cell, system)) for earlier in chosen)
