"""A model from the arrays of its folder, and back."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.errors import ModelError
from mlattice.model import archives, format_1
from mlattice.model.archives import Arrays
from mlattice.model.calibration import Calibration
from mlattice.model.cells import CELL
from mlattice.model.features import ElementTable
from mlattice.model.forest import Forest
from mlattice.model.matrices import aligned
from mlattice.model.model import Model
from mlattice.model.network import Network
from mlattice.model.structure_types import StructureTypes
from mlattice.model.trees import BoostedTrees


def load(folder: Path | None = None) -> Model:
    """The model in `folder`, or the shipped one."""
    return model_of(archives.read(folder))


def save(model: Model, folder: Path) -> None:
    """Write `model` as the new `folder`."""
    archives.write(_take_apart(model), model.manifest, folder)


def model_of(stored: archives.Stored) -> Model:
    """The model that a folder of any released format holds."""
    folder, manifest, files = stored
    try:
        is_format_1 = manifest["format_version"] == 1
        return _assemble(format_1.migrate(files) if is_format_1 else files, manifest)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"The model in {folder} is damaged: {error!r}.") from None


def _assemble(files: dict[str, Arrays], manifest: dict[str, Any]) -> Model:
    parts = [files[name]["slots"] for name in SYSTEM_NAMES if name in files]
    sizes = [files[name]["slots"].shape[1] if name in files else 0 for name in SYSTEM_NAMES]
    volume, slots = files["volume"], files["symmetry"]["slots"]
    return Model(
        elements=ElementTable(**files["elements"]),
        volume=BoostedTrees(volume["slots"], volume["values"]),
        cell_forest=Forest(
            np.hstack(parts), np.cumsum([0, *sizes]), volume["edges"], _records(files["cells"])
        ),
        cell_network=_network(files["cell_network"]),
        symmetry_forest=Forest(
            slots,
            np.array([0, slots.shape[1]]),
            files["symmetry"]["edges"],
            _records(files["phases"]),
        ),
        symmetry_network=_network(files["symmetry_network"]),
        types=StructureTypes(**files["types"]) if files["types"] else StructureTypes.empty(),
        calibration=Calibration(**files["calibration"]),
        manifest=manifest,
    )


def _network(weights: Arrays) -> Network | None:
    return Network(**{name: aligned(one) for name, one in weights.items()}) if weights else None


def _take_apart(model: Model) -> dict[str, Arrays]:
    forest, symmetry = model.cell_forest, model.symmetry_forest
    files = {
        "elements": _fields(model.elements),
        "volume": _fields(model.volume) | {"edges": forest.edges},
        "cells": _columns(forest.cells),
        "cell_network": model.cell_network._asdict() if model.cell_network else {},
        "symmetry": {"slots": symmetry.slots, "edges": symmetry.edges},
        "phases": _columns(symmetry.cells),
        "symmetry_network": model.symmetry_network._asdict() if model.symmetry_network else {},
        "types": _fields(model.types),
        "calibration": _fields(model.calibration),
    }
    for system in model.systems:
        first, end = forest.starts[system : system + 2]
        files[SYSTEM_NAMES[system]] = {"slots": forest.slots[:, first:end]}
    return files


def _fields(part: Any) -> Arrays:
    return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}


def _columns(cells: np.ndarray) -> Arrays:
    """Each field that is not all zeros, with the cells along its last axis."""
    return {name: cells[name].T for name in CELL.names or () if cells[name].any()}


def _records(columns: Arrays) -> np.ndarray:
    cells = np.zeros(len(columns["group"]), CELL)
    for name, values in columns.items():
        cells[name] = values.T
    return cells
