"""Numba compilation, cached on disk so that only the build or the first run compiles.

Numba judges a cached kernel by its own source file alone, but ours call kernels and use constants
from other files. So the cache is a folder named after all of those sources. Numba also ignores a
cache that it cannot write to, so a read-only install's is copied to a folder of the user's.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core.caching import InTreeCacheLocator
from numba.extending import register_jitable

_PACKAGE = Path(__file__).parent
_IMPORTED_MODULE = re.compile(rb"^from mlattice\.([\w.]+) import", re.MULTILINE)
# Sums may be reordered, so that loops vectorize. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to machine code on its first call, or load it from the cache."""
    config: Any = numba.config
    chosen_by_user = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"  # which Numba reads as it decorates
    try:
        kernel = numba.njit(
            function,
            cache=bool(cache_folder()),
            nogil=True,
            fastmath=_FAST_MATH,
            error_model="numpy",
        )
    finally:
        config.CACHE_LOCATOR_CLASSES = chosen_by_user
    return cast("Function", kernel)


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for other callers, such as JAX."""
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy")(function)


class Locator(InTreeCacheLocator):
    """Numba's own locators go by the install's path, so their cache could not travel in a wheel."""

    def get_cache_path(self) -> str:
        """The folder for the kernels of one subpackage."""
        return str(Path(cache_folder() or "", Path(self._py_file).parent.name))


@cache
def cache_folder() -> Path | None:
    """The kernels' folder in the first writable place. With none, each process compiles."""
    installed = _PACKAGE / "__pycache__" / f"kernels-{_sources_digest()}"
    places: list[Callable[[], Path]] = [
        lambda: installed.parent,
        lambda: platformdirs.user_cache_path("mlattice"),
        _private_temporary_folder,
    ]
    config: Any = numba.config
    if config.CACHE_DIR:
        places.insert(0, lambda: Path(config.CACHE_DIR))
    for place in places:
        with suppress(OSError):
            folder = place() / installed.name
            if not folder.exists():
                _create(folder, installed)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _sources_digest() -> str:
    """A hash of the files that hold kernels, and of the modules that those import from."""
    sources = {path: path.read_bytes() for path in _PACKAGE.rglob("*.py")}
    with_kernels = {path for path, text in sources.items() if b"@compiled" in text}
    imported = {
        _PACKAGE.joinpath(*name.decode().split(".")).with_suffix(".py")
        for path in with_kernels
        for name in _IMPORTED_MODULE.findall(sources[path])
    }
    texts = (sources.get(path, b"") for path in sorted(with_kernels | imported))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16]


def _private_temporary_folder() -> Path:
    """Loading a cache runs its code, so nobody else may be able to write to this folder."""
    folder = Path(tempfile.gettempdir(), f"mlattice-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(folder)
    return folder


def _create(folder: Path, installed: Path) -> None:
    """Make `folder`, with whatever was compiled into the install. Many jobs may do so at once."""
    folder.mkdir(parents=True, exist_ok=True)
    if folder == installed:
        for outdated in set(folder.parent.glob("kernels-*")) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        return
    for source in installed.glob("*/*.nb[ci]"):
        target = folder / source.relative_to(installed)
        target.parent.mkdir(exist_ok=True)
        draft = target.with_name(f"{target.name}.{os.urandom(8).hex()}")
        with suppress(PermissionError):  # what this user may not read is compiled anew
            shutil.copyfile(source, draft).replace(target)
