"""The cell of a formula or solid solution, once its crystal system and z are settled."""

import math
from typing import NamedTuple

import numpy as np

from mlattice.crystal.cell import build_cell
from mlattice.model import consensus
from mlattice.model.calibration import half_widths, intervals
from mlattice.model.consensus import CLUSTER_WEIGHT, VOLUME
from mlattice.model.features import LOG_CELL_VOLUME
from mlattice.model.model import Model
from mlattice.model.proposals import Proposals
from mlattice.model.symmetry import Label, tally
from mlattice.prediction.query import Query

_VOLUME_DOUBT = 0.1
"""The neighbours' volume spread times novelty at which their correction of the volume halves."""
_VACANCY_RELAXATION = 0.5
"""The part of a missing atom's volume that the cell gives up, and of an extra one's it gains."""


class Estimate(NamedTuple):
    """a … gamma and the volume, and the lower and upper bound of each."""

    cell: list[float]
    bounds: list[tuple[float, float]]


class Estimator:
    """Proposals for one query in one crystal system and cell size, in any space group."""

    def __init__(self, query: Query, system: int, z: int, model: Model) -> None:
        self._query, self._system, self._z, self._model = query, system, z, model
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
            filled = self._mean([math.exp(cell.features[LOG_CELL_VOLUME]) for cell in self._cells])
            self._log_filling = _VACANCY_RELAXATION * (
                true.item(LOG_CELL_VOLUME) - math.log(filled)
            )

    def _mean(self, values: list[float]) -> float:
        return sum(m.weight * value for m, value in zip(self._members, values, strict=True))

    def _parts(self, group: int) -> list[Proposals]:
        """Each end member's proposals."""
        if group not in self._proposals:
            propose = self._model.propose
            self._proposals[group] = [propose(cell, self._system, group) for cell in self._cells]
        return self._proposals[group]

    def _pooled(self, group: int) -> Proposals:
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

    def estimate(self) -> Estimate:
        """The cell in the query's space group, if it has one, and its intervals."""
        group, confidence = self._query.group, self._query.request.confidence
        cell, spreads, novelty = self.best(group)
        coefficients = self._model.calibration.widths[min(group, 1), self._system]
        widths = half_widths(coefficients, spreads, novelty, confidence)
        return Estimate(cell.tolist(), intervals(cell, widths, self._system).tolist())

    def best(self, group: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The cell (a … gamma, volume), the proposals' spreads about it, and their novelty."""
        values, weights, novelty, log_volume, _ = self._pooled(group)
        point = consensus.centre(values, weights)
        if len(self._members) > 1:
            # Vegard's law, between end members that all take the structure type of the whole.
            ends = [
                consensus.centre(
                    part.values, consensus.favour_type(part.values, part.weights, point)
                )
                for part in self._parts(group)
            ]
            point = np.array([member.weight for member in self._members], np.float32) @ ends
        spreads = consensus.spreads(values, weights, point)
        # Neighbours that are unlike the query and disagree get less say in its volume.
        point[VOLUME] /= 1 + (math.exp(spreads.item(VOLUME, 1)) * novelty / _VOLUME_DOUBT) ** 2
        return self._cell(point, log_volume), spreads, novelty

    def distinct(self, group: int, most: int) -> list[tuple[list[float], float]]:
        """Up to `most` distinct cells in this space group, each with its share of the weight."""
        values, weights, _, log_volume, _ = self._pooled(group)
        clusters = consensus.clusters(values, weights, most)
        return [  # by index, since running off the end of an array costs an exception
            (self._cell(clusters[i], log_volume).tolist(), clusters.item(i, CLUSTER_WEIGHT))
            for i in range(len(clusters))
        ]

    def group_votes(self) -> dict[Label, float]:
        """The neighbours' vote on the space groups that can hold the cell's contents."""
        if self._query.group:
            return {(self._query.group, self._z): 1.0}
        _, weights, _, _, rows = self._pooled(0)
        forest, counts = self._model.forests[self._system], self._members[0].counts
        labels = tally(forest, rows, weights, counts, self._units)
        total = sum(labels.values())
        return {(group, self._z): share / total for (group, _), share in labels.items()}

    def _cell(self, point: np.ndarray, log_volume: float) -> np.ndarray:
        volume = math.exp(log_volume + point.item(VOLUME) + self._log_filling)
        return build_cell(point, volume, self._system)
