"""Migrates the arrays of a format 1 folder, as release 1.0.0 wrote it, to the current format.

Its trees and computed cells stay whole. It has no networks, so the forests' votes weigh them.
"""

import numpy as np

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.model.archives import Arrays
from mlattice.model.calibration import COMPUTED, STRUCTURE, Calibration
from mlattice.model.structure_types import NO_TYPE
from mlattice.model.trees import ROW_SHIFT

_VALUE_UNIT, _LOG_ATOMS_UNIT = 1 / 4096, 1 / 1024
_USUAL_NOVELTY = 2.0  # of a term of its intervals that is no longer computed


def migrate(files: dict[str, Arrays]) -> dict[str, Arrays]:
    """The files of the same model in the current format."""
    systems = {name: files[name] for name in SYSTEM_NAMES if name in files}
    joined = {
        name: np.concatenate([part[name] for part in systems.values()])
        for name in ("groups", "zs", "shares", "values")
    }
    values = joined["values"].T * _VALUE_UNIT
    cells = _columns(joined) | {"shape": values[:6], "residual": values[6]}
    cells |= {"log_atoms": joined["values"][:, 7] * _LOG_ATOMS_UNIT, "standard": np.array(1)}
    migrated = {
        "elements": files["elements"],
        "volume": _with_measured_feature(files["volume"]),
        "cells": cells,
        "symmetry": _with_measured_feature(files["symmetry"]),
        "phases": _columns(files["symmetry"]),
        "calibration": _calibration(files["calibration"]),
        **{name: {} for name in ("cell_network", "symmetry_network", "types")},
    }
    first_row = 0
    for name, part in systems.items():
        migrated[name] = {"slots": part["slots"] + (first_row << ROW_SHIFT)}
        first_row += len(part["groups"])
    return migrated


def _columns(forest: Arrays) -> Arrays:
    weights = np.tile(forest["shares"], (2, 1))
    return {
        "group": forest["groups"],
        "z": forest["zs"],
        "weights": weights,
        "type": np.array(NO_TYPE),
    }


def _with_measured_feature(arrays: Arrays) -> Arrays:
    return arrays | {"edges": np.pad(arrays["edges"], ((0, 1), (0, 0)), constant_values=np.inf)}


def _calibration(arrays: Arrays) -> Arrays:
    """Its three spreads are still the first three. A group that is inferred counts as none."""
    default, lines = Calibration.default(), arrays["widths"][[0, 1, 0]]
    default.curves[0, :STRUCTURE] = arrays["curves"][[0, 1, 1]]  # one curve for all candidates
    default.widths[COMPUTED, ..., :3] = lines[..., :3]
    default.widths[COMPUTED, ..., -1] = lines[..., 4] + _USUAL_NOVELTY * lines[..., 3]
    return {"curves": default.curves, "widths": default.widths}
