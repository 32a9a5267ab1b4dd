"""Readies a model for cells of a kind, a crystal system or an element that its fit never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlattice.model.calibration import COMPUTED, MEASURED_KNOWN, MEASURED_NEW, Calibration
from mlattice.model.features import ElementTable, family_of
from mlattice.model.model import TARGETS, Model
from mlattice_train.fitting.calibration import FEWEST_CELLS
from mlattice_train.table import contents

_HARMONIC = 0  # the spread that a recalled cell shrinks most
_LEAST_GUESSED = 0.015  # that spread, where neighbours agree but none is the compound itself
_STEEPNESS = 2.0  # so a recalled cell's interval is about a hundredth of a guess's
_PULL = 0.02  # of a new element's volume towards its first guess, as a part of one atom's weight


def fill_gaps(model: Model, table: pd.DataFrame) -> Model:
    """`model` with intervals and atomic volumes for whatever `table` is the first to bring.

    A new kind borrows the other's calibration. A lab's cells are too much alike to calibrate on.
    """
    curves, widths = model.calibration.curves.copy(), model.calibration.widths.copy()
    for target in set(table["target"]) - set(model.targets):
        kind = TARGETS.index(target)
        classes, lender = (
            (slice(MEASURED_KNOWN, None), COMPUTED) if kind else (COMPUTED, MEASURED_NEW)
        )
        curves[kind], widths[classes] = curves[1 - kind], widths[lender]
    for system, n_cells in table["system"].value_counts().items():
        if system not in model.systems and n_cells < FEWEST_CELLS:
            widths[:, :, system] = _wide_unless_recalled()[:, :, system]
    elements = _with_new_volumes(model.elements, table)
    return replace(model, calibration=Calibration(curves, widths), elements=elements)


def _wide_unless_recalled() -> np.ndarray:
    """A system's few cells are every query's neighbours, so their agreement proves nothing."""
    widths = Calibration.default().widths
    widths[..., _HARMONIC] = _STEEPNESS
    widths[..., -1] -= _STEEPNESS * np.log(_LEAST_GUESSED)
    return widths


def _with_new_volumes(elements: ElementTable, table: pd.DataFrame) -> ElementTable:
    """Each new element fills the room that the known ones leave, in each family that holds it."""
    is_new = elements.cells == 0
    cells = contents(table)
    rows = [row for row, (numbers, _) in enumerate(cells) if is_new[numbers].any()]
    fractions = np.zeros((len(rows), len(is_new)))
    for own, row in zip(fractions, rows, strict=True):
        numbers, counts = cells[row]
        own[numbers] = counts / counts.sum()
    families = np.array([family_of(*cells[row]) for row in rows], int)
    per_atom = (table["volume"] / table["n_atoms"]).to_numpy()[rows]
    volumes = elements.volumes.copy()
    for family in set(families):
        own = fractions[families == family]
        new, left = own[:, is_new], per_atom[families == family] - own @ volumes[family]
        pull = _PULL**2 * np.eye(is_new.sum())
        volumes[family, is_new] += np.linalg.solve(new.T @ new + pull, new.T @ left)
    return replace(elements, volumes=volumes)
