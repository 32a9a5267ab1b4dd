"""Where the model was fitted on the query's own compound, its cells outweigh any guess."""

import math

import numpy as np

from mlattice.jit import compiled

RECALLED_SHARE = 0.93
"""Of all the weight. The rest is for the phases that the training data lacks."""
_TRACE, _FARTHEST_BEHIND = 0.05, 16.0
_GENERATION_LEAD = 60.0  # in log odds: cells that a lab added lead those that were there


@compiled
def recall(
    cells: np.ndarray,
    rows: np.ndarray,
    recalled: np.ndarray,
    measured: int,
    screened_lead: float,
    weights: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Move one query's `weights` (neighbour, 2) to the `recalled` among its neighbours `rows`.

    The familiar phase leads for a measured query, and the ground state for a computed one.
    A screened measurement gains `screened_lead` in log odds.
    """
    odds, best = np.full(len(rows), -math.inf), -math.inf
    for j in range(len(rows)):
        if recalled[j]:
            cell = cells[rows[j]]
            odds[j] = cell.familiarity if measured else math.log(cell.weights[0])
            odds[j] += screened_lead * cell.confirmed * cell.measured
            odds[j] += _GENERATION_LEAD * cell.generation * (cell.measured == measured)
            best = max(best, odds[j])
    if best == -math.inf:
        return
    total = 0.0
    for j in range(len(rows)):
        # A faint phase keeps a trace, so that it is still listed before guesses.
        behind = max(odds[j] - best, -_FARTHEST_BEHIND)
        odds[j] = (math.exp(behind) + _TRACE * math.exp(behind / 4)) * recalled[j]
        total += odds[j]
    for sense in range(2):
        confidence[sense] = 1
        for j in range(len(rows)):
            weights[j, sense] *= 1 - RECALLED_SHARE
            weights[j, sense] += RECALLED_SHARE * odds[j] / total
