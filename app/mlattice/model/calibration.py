"""What was learned on compounds set aside from the fit: probabilities and intervals."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlattice.crystal.cell import DEGREES_PER_UNIT, SHORTEST_EDGE
from mlattice.crystal.systems import CrystalSystem
from mlattice.jit import compiled
from mlattice.model.modes import N_SPREADS

LEVELS = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
"""The coverages that intervals are fitted at. Others are interpolated."""

COMPUTED, MEASURED_KNOWN, MEASURED_NEW, MEASURED_FRACTIONAL = range(4)
N_CLASSES = 4
"""Each class of answer errs in its own way. A known compound has some cell in the model."""
SYSTEM_GIVEN, GROUP_GIVEN, INFERRED = range(3)
N_BASES = 3
"""What an answer's symmetry rests on. The first two also have z given."""
INFERENCE, FIRST_CANDIDATE, LATER_CANDIDATE, STRUCTURE = range(4)
"""What a probability is of. A later candidate's neighbours may have counted for the first too."""
N_MODES = 6
IDENTITY = np.array([1.0, 1.0, 0.0])
"""The curve that changes no probability."""

_TINY = 1e-4
_WIDEST = (1.1, 1.1, 1.1, 0.6, 0.6, 0.6, 0.7)  # half-widths: past these a bound is absurd
_MONOCLINIC = int(CrystalSystem.MONOCLINIC)


def mode_of(has_system: bool, has_group: bool, has_z: bool) -> int:
    """Which of the `N_MODES` kinds of request this is. Each has its own probability curve."""
    return 2 * (2 if has_group else has_system) + has_z


def probability_terms(raw: float) -> tuple[float, float, float]:
    """The terms of beta calibration (Kull et al. 2017)."""
    return math.log(raw + _TINY**2), -math.log(1 - min(raw, 1.0) + _TINY), 1.0


@dataclass(frozen=True)
class Calibration:
    """Curves from raw chances to true ones, and lines from spreads to the widths of intervals."""

    curves: np.ndarray  # (target, INFERENCE … STRUCTURE, mode, 3)
    widths: np.ndarray  # (class, basis, system, parameter, level, spread + 1)

    @classmethod
    def default(cls) -> Self:
        """Raw chances, and intervals of fixed width: ±75% for 90% coverage."""
        shape = N_CLASSES, N_BASES, len(CrystalSystem), 7, len(LEVELS), N_SPREADS + 1
        widths = np.zeros(shape, np.float32)
        widths[..., -1] = np.log(-0.24 * np.log(1 - LEVELS))
        widths[..., 3:6, :, -1] -= np.log(2)
        return cls(np.tile(IDENTITY, (2, STRUCTURE + 1, N_MODES, 1)), widths)

    def probability(self, raw: float, measured: int, kind: int, mode: int) -> float:
        """The chance that goes with a raw one."""
        low, high, bias = self.curves[measured, kind, mode].tolist()
        x, y, _ = probability_terms(raw)
        return 1 / (1 + math.exp(min(-low * x - high * y - bias, 50)))

    def intervals(
        self, cells: np.ndarray, spreads: np.ndarray, cases: np.ndarray, confidences: np.ndarray
    ) -> np.ndarray:
        """(n, 7, 2): bounds of a … gamma and the volume. `cases` has class, basis and system."""
        return _intervals(self.widths, cells, spreads, cases, confidences)


@compiled
def _intervals(
    widths: np.ndarray,
    cells: np.ndarray,
    spreads: np.ndarray,
    cases: np.ndarray,
    confidences: np.ndarray,
) -> np.ndarray:
    bounds = np.empty((len(cells), 7, 2))
    for i in range(len(cells)):
        system = cases[i, 2]
        lines = widths[cases[i, 0], cases[i, 1], system]
        for k in range(7):
            value = low = high = cells[i, k]
            if k < 3 or k == 6:
                own = 0 if system > 2 and (k == 1 or (k == 2 and system == 6)) else k
                width = _half_width(lines[own], spreads[i, own], confidences[i])
                factor = math.exp(min(width, _WIDEST[k]))
                low, high = max(value / factor, min(SHORTEST_EDGE, 0.9 * value)), value * factor
            elif system == 0 or (system == _MONOCLINIC and k == 4):
                width = _half_width(lines[k], spreads[i, k], confidences[i])
                reach = min(width, _WIDEST[k]) * DEGREES_PER_UNIT
                low = max(value - reach, 90.0 if system == _MONOCLINIC else min(value, 45.0))
                high = min(value + reach, max(value, 150.0))
            bounds[i, k, 0] = math.floor(low * 1e4 + 1e-6) / 1e4
            bounds[i, k, 1] = math.ceil(high * 1e4 - 1e-6) / 1e4
    return bounds


@compiled
def _half_width(lines: np.ndarray, spreads: np.ndarray, confidence: float) -> float:
    """Half the interval of a log edge, an angle (in shape units) or the log volume.

    Its log is linear in the spreads, and never falls as the level rises.
    """
    upper = 1
    while upper < len(LEVELS) - 1 and LEVELS[upper] < confidence:
        upper += 1
    below, above = math.log(1 - LEVELS[upper - 1]), math.log(1 - LEVELS[upper])
    previous = current = -math.inf
    for level in range(upper + 1):
        value = float(lines[level, N_SPREADS])
        for term in range(N_SPREADS):
            value += lines[level, term] * spreads[term]
        previous, current = current, max(current, value)
    part = (math.log(1 - confidence) - below) / (above - below)
    return math.exp(min(previous + part * (current - previous), 5.0))
