"""Loads a model for a command that answers a few formulas, where the start is most of the wait."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlattice.model import archives

if TYPE_CHECKING:
    from mlattice import Predictor

_BLAS = "scipy.linalg.cython_blas"


def load(models: Path | None) -> Predictor:
    """What `Predictor.load` gives. The files unpack while Numba is imported and starts."""
    with ThreadPoolExecutor(1) as pool, _without_blas():
        stored = pool.submit(archives.read, models)
        from mlattice.model import store
        from mlattice.prediction.predictor import Predictor, start_numba

        start_numba()
        return Predictor(store.model_of(stored.result()))


@contextmanager
def _without_blas() -> Iterator[None]:
    """Numba would spend 0.3 s on importing SciPy's BLAS, which no kernel uses."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_BLAS, None)  # its import now fails, as if SciPy were absent
    try:
        yield
    finally:
        if modules[_BLAS] is None:
            del modules[_BLAS]
