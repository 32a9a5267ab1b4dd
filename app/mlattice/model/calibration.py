"""What was learned on compounds set aside from the fit: reranking, probabilities, intervals."""

import math
from dataclasses import dataclass

import numpy as np

from mlattice.crystal.cell import DEGREES_PER_UNIT
from mlattice.crystal.systems import CrystalSystem
from mlattice.jit import compiled

LEVELS = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
"""The coverages that intervals are fitted at. Others are interpolated."""

N_MODES = 6
INFERENCE, CANDIDATE = 0, 1
_TINY = 1e-4
_MONOCLINIC = int(CrystalSystem.MONOCLINIC)


def mode_of(has_system: bool, has_group: bool, has_z: bool) -> int:
    """Which of the `N_MODES` kinds of request this is. Each has its own probability curve."""
    return 2 * (2 if has_group else has_system) + has_z


def probability_terms(raw: float) -> tuple[float, float, float]:
    """The terms of beta calibration (Kull et al. 2017). Coefficients 1, 1, 0 change nothing."""
    return math.log(raw + _TINY**2), -math.log(1 - min(raw, 1.0) + _TINY), 1.0


@dataclass(frozen=True)
class Calibration:
    """A leading axis of 2 is for requests without and with a space group."""

    reranking: np.ndarray  # (2, system, term)
    curves: np.ndarray  # (INFERENCE or CANDIDATE, mode, 3)
    widths: np.ndarray  # (2, system, parameter, level, 5): see `half_widths`

    def probabilities(self, raw: list[float], kind: int, mode: int) -> list[float]:
        """The chance that goes with each raw share of the vote."""
        low, high, bias = self.curves[kind, mode].tolist()
        terms = map(probability_terms, raw)
        return [1 / (1 + math.exp(min(-low * x - high * y - bias, 50))) for x, y, _ in terms]


@compiled
def half_widths(
    coefficients: np.ndarray, spreads: np.ndarray, novelty: float, confidence: float
) -> np.ndarray:
    """Half the interval of each log edge, angle (in shape units) and the log volume.

    Its log is linear in the three spreads and the novelty, and never falls as the level rises.
    """
    upper = 1
    while upper < len(LEVELS) - 1 and LEVELS[upper] < confidence:
        upper += 1
    below, above = math.log(1 - LEVELS[upper - 1]), math.log(1 - LEVELS[upper])
    part = (math.log(1 - confidence) - below) / (above - below)
    widths = np.empty(7)
    for k in range(7):
        previous = current = -math.inf
        for level in range(upper + 1):
            line = coefficients[k, level]
            value = line[3] * novelty + line[4]
            for term in range(3):
                value += line[term] * spreads[k, term]
            previous, current = current, max(current, value)
        widths[k] = math.exp(min(previous + part * (current - previous), 1.5))
    return widths


@compiled
def intervals(cell: np.ndarray, widths: np.ndarray, system: int) -> np.ndarray:
    """(7, 2): the bounds of the six parameters and the volume of `cell`, rounded outwards."""
    bounds = np.empty((7, 2))
    for k in range(7):
        value = cell[k]
        if k < 3 or k == 6:
            equal_to_a = system > 2 and (k == 1 or (k == 2 and system == 6))
            factor = math.exp(widths[0 if equal_to_a else k])
            low, high = value / factor, value * factor
        elif system == 0 or (system == _MONOCLINIC and k == 4):
            reach = widths[k] * DEGREES_PER_UNIT
            low = max(value - reach, 90.0 if system == _MONOCLINIC else min(value, 1.0))
            high = min(value + reach, max(value, 179.0))
        else:
            low = high = value
        bounds[k, 0], bounds[k, 1] = math.floor(low * 1e4) / 1e4, math.ceil(high * 1e4) / 1e4
    return bounds
