"""Chooses and ranks a query's candidates among the cells that were found for it."""

from collections import Counter
from collections.abc import Sequence

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.prediction.cells import Cell
from mlattice.prediction.symmetry import Label

_SECOND_CELL = 0.3
"""What a label's further cell is worth, against its chance: a new label helps a search more."""
_SAME_GROUP = 0.6
"""What each earlier cell in its group leaves of a cell's worth, so that polytypes give way."""


def choose(labels: Sequence[Label], found: Sequence[list[Cell]], most: int) -> list[Cell]:
    """Up to `most` of the cells `found` for each of the `labels`, with their joint chances.

    The first label's first cell leads.
    """
    if most <= 1:
        return [found[0][0]._replace(chance=labels[0].chance * found[0][0].chance)]
    options = [
        (
            label.chance * (cell.chance * _SECOND_CELL if rank else 1),
            cell._replace(chance=label.chance * cell.chance),
        )
        for label, cells in zip(labels, found, strict=True)
        for rank, cell in enumerate(cells)
    ]
    chosen = [options.pop(0)[1]]
    in_group = Counter([EITHER_HAND[chosen[0].group]])
    while options and len(chosen) < most:
        best = max(
            options, key=lambda one: one[0] * _SAME_GROUP ** in_group[EITHER_HAND[one[1].group]]
        )
        options.remove(best)
        chosen.append(best[1])
        in_group[EITHER_HAND[best[1].group]] += 1
    return chosen
