"""Numba compilation, cached on disk so that only an installation's first run compiles."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorize. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


@cache
def _kernels_digest() -> bytes:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"@compiled" in text)).digest()


class _PackageStamp:
    """Numba watches only a function's own file, but kernels call kernels in other files."""

    def get_source_stamp(self) -> bytes:
        return _kernels_digest()


class _InChosenFolder(_PackageStamp, caching.UserProvidedCacheLocator):
    """In NUMBA_CACHE_DIR, if that is set."""


class _InPackage(_PackageStamp, caching.InTreeCacheLocator):
    """In the package's `__pycache__`. Numba would ignore a filled one that is read-only."""

    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            super().ensure_cache_path()


class _InHome(_PackageStamp, caching.UserWideCacheLocator):
    """In the user's cache folder."""


def compiled(function: Function) -> Function:
    """Compile `function` to machine code on its first call, or load it from the cache."""
    config: Any = numba.config
    others = config.CACHE_LOCATOR_CLASSES
    ours = (_InChosenFolder, _InPackage, _InHome)
    config.CACHE_LOCATOR_CLASSES = ",".join(f"{__name__}.{kind.__name__}" for kind in ours)
    try:
        kernel = numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = others
    return cast("Function", kernel)
