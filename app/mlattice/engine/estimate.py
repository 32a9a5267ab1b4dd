"""The cell of a formula or solid solution, once its crystal system and z are settled."""

import math

import numpy as np

from mlattice.crystal.cell import build_cell
from mlattice.engine.query import Query
from mlattice.model import consensus
from mlattice.model.features import LOG_VOLUME
from mlattice.model.model import Model
from mlattice.model.proposals import Proposals
from mlattice.model.symmetry import tally

_VOLUME_DOUBT = 0.1
_VACANCY_RELAXATION = 0.5
"""The part of a missing atom's volume that the cell gives up, and of an extra one's it gains."""


class Estimator:
    """Proposals for one query in one crystal system and cell size, in any space group."""

    __slots__ = ("_cells", "_log_filling", "_members", "_model", "_proposals", "_system", "_units")

    def __init__(self, model: Model, query: Query, system: int, z: int) -> None:
        self._model, self._system = model, system
        self._members, self._units = query.mixture.members, z // query.mixture.unit
        self._cells = [
            model.describe(numbers, counts * self._units, system)
            for numbers, counts, _ in self._members
        ]
        self._proposals: dict[int, list[Proposals]] = {}
        self._log_filling = 0.0
        if not query.formula.is_whole:
            counts = np.array(query.formula.counts) * z
            true = model.elements.features(np.array(query.formula.numbers), counts)
            filled = self._mean([math.exp(x[LOG_VOLUME + 1]) for x, _, _ in self._cells])
            self._log_filling = _VACANCY_RELAXATION * (true.item(LOG_VOLUME + 1) - math.log(filled))

    def _mean(self, values: list[float]) -> float:
        return sum(m.weight * value for m, value in zip(self._members, values, strict=True))

    def _parts(self, group: int) -> list[Proposals]:
        """Each end member's proposals."""
        if group not in self._proposals:
            propose = self._model.propose
            self._proposals[group] = [propose(cell, self._system, group) for cell in self._cells]
        return self._proposals[group]

    def pooled(self, group: int) -> Proposals:
        """The proposals of all end members, each by its weight."""
        parts = self._parts(group)
        if len(parts) == 1:
            return parts[0]
        weights = [part.weights * m.weight for part, m in zip(parts, self._members, strict=True)]
        return Proposals(
            np.hstack([part.values for part in parts]),
            np.hstack(weights),
            self._mean([part.novelty for part in parts]),
            self._mean([part.log_volume for part in parts]),
            np.hstack([part.rows for part in parts]),
        )

    def best(self, group: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The cell (a … gamma, volume), the proposals' spreads about it, and their novelty."""
        values, weights, novelty, log_volume, _ = self.pooled(group)
        point = consensus.centre(values, weights)
        if len(self._members) > 1:
            # Vegard's law, between end members that all take the structure type of the whole.
            ends = [
                consensus.centre(part.values, consensus.favour_type(*part[:2], point))
                for part in self._parts(group)
            ]
            point = np.array([member.weight for member in self._members], np.float32) @ ends
        spreads = consensus.spreads(values, weights, point)
        # Neighbours that are unlike the query and disagree get less say in its volume.
        point[6] /= 1 + (math.exp(spreads.item(6, 1)) * novelty / _VOLUME_DOUBT) ** 2
        return self._cell(point, log_volume), spreads, novelty

    def distinct(self, group: int, most: int) -> list[tuple[list[float], float]]:
        """Up to `most` distinct cells in this space group, each with its share of the weight."""
        values, weights, _, log_volume, _ = self.pooled(group)
        clusters = consensus.clusters(values, weights, most)
        return [  # by index, since running off the end of an array costs an exception
            (self._cell(clusters[i], log_volume).tolist(), clusters.item(i, 7))
            for i in range(len(clusters))
        ]

    def group_shares(self) -> dict[int, float]:
        """The neighbours' vote on the space groups that can hold the cell's contents."""
        _, weights, _, _, rows = self.pooled(0)
        forest, counts = self._model.forests[self._system], self._members[0].counts
        labels = tally(forest, rows, weights, counts, self._units)
        total = sum(labels.values())
        return {group: share / total for (group, _), share in labels.items()}

    def _cell(self, point: np.ndarray, log_volume: float) -> np.ndarray:
        volume = math.exp(log_volume + point.item(6) + self._log_filling)
        return build_cell(point, volume, self._system)
