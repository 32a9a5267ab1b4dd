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
from typing import Any, TypeVar

import numpy as np

from mlattice.crystal.systems import SYSTEM_NAMES, parse_system
from mlattice.errors import MlatticeError, ModelError
from mlattice.model.calibration import Calibration
from mlattice.model.features import ElementTable
from mlattice.model.model import Model, VolumeModel
from mlattice.model.proposals import CellForest
from mlattice.model.symmetry import SymmetryForest
from mlattice.model.versions import MANIFEST, find_version
from mlattice.tables.writing import draft_of

FORMAT_VERSION = 1
_IN_WHEEL = Path(__file__).parents[2] / "mlattice_models"
SHIPPED_MODELS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "models"

_SHARED: dict[str, Any] = {
    "elements": ElementTable,
    "volume": VolumeModel,
    "symmetry": SymmetryForest,
    "calibration": Calibration,
}
_MANIFEST_FIELDS = {"version": str, "crystal_systems": list, "training": dict, "files": dict}
_ARRAY_OF_FIELD = {"polymorph_weights": "shares", "fingerprints": "sketches"}
"""The fields that format 1 stores under another name."""
Part = TypeVar("Part")


def load(folder: Path | None = None) -> Model:
    """The model in `folder`, or the shipped one. Every file is checked against its checksum."""
    folder = find_version(folder or SHIPPED_MODELS)
    manifest = read_manifest(folder)
    kinds = _SHARED | dict.fromkeys(manifest["crystal_systems"], CellForest)

    def read(name: str) -> Any:
        return _read_part(folder / f"{name}.npz", kinds[name], manifest["files"])

    with ThreadPoolExecutor(2) as pool:
        parts = dict(zip(kinds, pool.map(read, kinds), strict=True))
    forests = {parse_system(name): parts.pop(name) for name in manifest["crystal_systems"]}
    return Model(**parts, forests=forests, manifest=manifest)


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


def _read_part(path: Path, kind: type[Part], checksums: dict[str, str]) -> Part:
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
        field_of = {array: field for field, array in _ARRAY_OF_FIELD.items()}
        return kind(**{field_of.get(name, name): array for name, array in arrays.items()})
    except (ValueError, TypeError, OSError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is damaged: {error}.") from None


def _pack(part: Any) -> bytes:
    names = [field.name for field in dataclasses.fields(part)]
    arrays = {_ARRAY_OF_FIELD.get(name, name): getattr(part, name) for name in names}
    if "slots" in arrays:  # byte by byte, like bytes lie together and compress to half
        slots = arrays["slots"].astype("<i8")
        arrays["slots"] = slots.view(np.uint8).reshape(*slots.shape, 8).transpose(0, 2, 1).copy()
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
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
    parts = {name: getattr(model, name) for name in _SHARED}
    parts |= {SYSTEM_NAMES[system]: forest for system, forest in model.forests.items()}
    with draft_of(folder) as draft:
        draft.mkdir()
        files = {}
        for name, part in parts.items():
            content = _pack(part)
            (draft / f"{name}.npz").write_bytes(content)
            files[f"{name}.npz"] = hashlib.sha256(content).hexdigest()
        manifest = {"format_version": FORMAT_VERSION, **model.manifest, "files": files}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
