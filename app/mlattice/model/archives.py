"""A model folder's files: plain arrays and a manifest, so that loading one runs no code.

docs/model-format.md describes the format.
"""

import hashlib
import io
import json
import os
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.errors import MlatticeError, ModelError
from mlattice.model.versions import MANIFEST, find_version
from mlattice.tables.writing import draft_of

type Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 2
_IN_WHEEL = Path(__file__).parents[2] / "mlattice_models"
SHIPPED_MODELS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "models"

_IN_FORMAT_1 = ("symmetry", "volume", "elements", "calibration")
_SHARED = (*_IN_FORMAT_1, "cells", "phases", "types", "cell_network", "symmetry_network")
"""The files beside one for each crystal system."""
_ZIP_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the name and the extra field
_MANIFEST_FIELDS = {"version": str, "crystal_systems": list, "training": dict, "files": dict}


class Stored(NamedTuple):
    """What one version's folder holds."""

    folder: Path
    manifest: dict[str, Any]
    files: dict[str, Arrays]


def read(folder: Path | None = None) -> Stored:
    """The model in `folder`, or the shipped one. Every file is checked against its checksum."""
    folder = find_version(folder or SHIPPED_MODELS)
    manifest = read_manifest(folder)
    shared = _IN_FORMAT_1 if manifest["format_version"] == 1 else _SHARED
    names = [*shared, *manifest["crystal_systems"]]

    def unpack(name: str) -> Arrays:
        return _read_arrays(folder / f"{name}.npz", manifest["files"])

    with ThreadPoolExecutor(2) as pool:
        return Stored(folder, manifest, dict(zip(names, pool.map(unpack, names), strict=True)))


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
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            views = {Path(one.filename).stem: _view(content, one) for one in archive.infolist()}
        return {
            name: _from_planes(view) if name == "slots" else view.copy()
            for name, view in views.items()
        }
    except Exception as error:  # noqa: BLE001 - each of four libraries has its own
        raise ModelError(f"{path} is damaged: {error}.") from None


def _view(content: bytes, member: zipfile.ZipInfo) -> np.ndarray:
    """A read-only array. Unpacking is most of a command's start, and `np.load` is far slower.

    zlib-ng inflates in half the time of `zipfile`, and a view spares a copy.
    """
    start = member.header_offset + _ZIP_HEADER.size
    start += sum(_ZIP_HEADER.unpack_from(content, member.header_offset))
    deflated = memoryview(content)[start : start + member.compress_size]
    file = io.BytesIO(zlib_ng.decompress(deflated, -zlib_ng.MAX_WBITS, member.file_size))
    np.lib.format.read_magic(file)
    shape, is_fortran, kind = np.lib.format.read_array_header_1_0(file)
    values = np.frombuffer(file.getvalue(), kind, offset=file.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")


def _from_planes(planes: np.ndarray) -> np.ndarray:
    return planes.transpose(0, 2, 1).copy().view("<i8")[:, :, 0]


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


def write(arrays: dict[str, Arrays], manifest: dict[str, Any], folder: Path) -> None:
    """Write each file's `arrays` in the new `folder`, which appears whole or not at all."""
    folder = folder.resolve()
    check_vacant(folder)
    with draft_of(folder) as draft, ThreadPoolExecutor(2) as pool:
        draft.mkdir()
        files = {}
        for name, content in zip(arrays, pool.map(_pack, arrays.values()), strict=True):
            (draft / f"{name}.npz").write_bytes(content)
            files[f"{name}.npz"] = hashlib.sha256(content).hexdigest()
        manifest = manifest | {"format_version": FORMAT_VERSION, "files": files}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
