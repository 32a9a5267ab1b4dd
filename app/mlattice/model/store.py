"""Model folders: plain arrays and a manifest, so that loading one runs no code.

docs/model-format.md describes the format.
"""

import dataclasses
import hashlib
import io
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.errors import MlatticeError, ModelError
from mlattice.model import format_1
from mlattice.model.calibration import Calibration
from mlattice.model.cells import CELL
from mlattice.model.features import ElementTable
from mlattice.model.forest import Forest
from mlattice.model.format_1 import Arrays
from mlattice.model.model import Model
from mlattice.model.structure_types import StructureTypes
from mlattice.model.trees import BoostedTrees
from mlattice.model.versions import MANIFEST, find_version
from mlattice.tables.writing import draft_of

FORMAT_VERSION = 2
_IN_WHEEL = Path(__file__).parents[2] / "mlattice_models"
SHIPPED_MODELS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "models"

_SHARED = (
    *("symmetry", "cells", "phases", "types", "volume", "elements"),
    *("cell_network", "symmetry_network", "calibration"),
)
_MANIFEST_FIELDS = {"version": str, "crystal_systems": list, "training": dict, "files": dict}


def load(folder: Path | None = None) -> Model:
    """The model in `folder`, or the shipped one. Every file is checked against its checksum."""
    folder = find_version(folder or SHIPPED_MODELS)
    manifest = read_manifest(folder)
    is_format_1 = manifest["format_version"] == 1
    names = [*(format_1.SHARED if is_format_1 else _SHARED), *manifest["crystal_systems"]]

    def read(name: str) -> Arrays:
        return _read_arrays(folder / f"{name}.npz", manifest["files"])

    with ThreadPoolExecutor(2) as pool:
        files = dict(zip(names, pool.map(read, names), strict=True))
    try:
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
        cell_network=files["cell_network"] or None,
        symmetry_forest=Forest(
            slots,
            np.array([0, slots.shape[1]]),
            files["symmetry"]["edges"],
            _records(files["phases"]),
        ),
        symmetry_network=files["symmetry_network"] or None,
        types=StructureTypes(**files["types"]) if files["types"] else StructureTypes.empty(),
        calibration=Calibration(**files["calibration"]),
        manifest=manifest,
    )


def _take_apart(model: Model) -> dict[str, Arrays]:
    forest, symmetry = model.cell_forest, model.symmetry_forest
    files = {
        "elements": _fields(model.elements),
        "volume": _fields(model.volume) | {"edges": forest.edges},
        "cells": _columns(forest.cells),
        "cell_network": dict(model.cell_network or {}),
        "symmetry": {"slots": symmetry.slots, "edges": symmetry.edges},
        "phases": _columns(symmetry.cells),
        "symmetry_network": dict(model.symmetry_network or {}),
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


def read_manifest(folder: Path | None = None) -> dict[str, Any]:
    """The manifest of the model in `folder`, or of the shipped one."""
    path = find_version(folder or SHIPPED_MODELS) / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has the newer format {manifest['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}: upgrade mlattice."
            )
        for field, kind in _MANIFEST_FIELDS.items():
            if not isinstance(manifest[field], kind):
                raise TypeError(f"'{field}' is not a {kind.__name__}")
        if not manifest["crystal_systems"] or set(manifest["crystal_systems"]) - {*SYSTEM_NAMES}:
            raise ValueError("'crystal_systems' must list crystal systems")
        int(manifest["training"]["largest_cell_atoms"])
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is damaged: {error!r}.") from None
    return manifest


def _read_arrays(path: Path, checksums: dict[str, str]) -> Arrays:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    if hashlib.sha256(content).hexdigest() != checksums.get(path.name):
        raise ModelError(f"{path} is damaged: its checksum differs from the manifest's.")
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        if "slots" in arrays:
            planes = arrays["slots"].transpose(0, 2, 1)
            arrays["slots"] = np.ascontiguousarray(planes).view("<i8")[:, :, 0]
    except (ValueError, TypeError, OSError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is damaged: {error}.") from None
    return arrays


def _pack(arrays: Arrays) -> bytes:
    packed: dict[str, Any] = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    if "slots" in packed:  # byte by byte, like bytes lie together and compress to half
        slots = packed["slots"].astype("<i8")
        packed["slots"] = slots.view(np.uint8).reshape(*slots.shape, 8).transpose(0, 2, 1).copy()
    content = io.BytesIO()
    np.savez_compressed(content, **packed)
    return content.getvalue()


def check_vacant(folder: Path) -> None:
    """Refuse a destination that `save` could not fill, before the work of a fit is spent."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MlatticeError(
            f"{folder} already exists, and a model version is never overwritten. "
            "Name a new folder, such as models/1.1.0."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    if os.path.ismount(folder) or not os.access(folder.parent, os.W_OK):
        raise MlatticeError(f"Cannot create {folder}: name a new folder inside a writable one.")


def save(model: Model, folder: Path) -> None:
    """Write `model` as the new `folder`, which appears whole or not at all."""
    folder = folder.resolve()
    check_vacant(folder)
    arrays = _take_apart(model)
    with draft_of(folder) as draft, ThreadPoolExecutor(2) as pool:
        draft.mkdir()
        files = {}
        for name, content in zip(arrays, pool.map(_pack, arrays.values()), strict=True):
            (draft / f"{name}.npz").write_bytes(content)
            files[f"{name}.npz"] = hashlib.sha256(content).hexdigest()
        manifest = model.manifest | {"format_version": FORMAT_VERSION, "files": files}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
