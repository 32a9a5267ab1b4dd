"""Loads a model for a command that answers a few formulas, where the start is most of the wait."""

import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlattice.model import archives

if TYPE_CHECKING:
    from mlattice import Predictor


def load(models: Path | None) -> Predictor:
    """What `Predictor.load` gives. The files unpack while Numba is imported and starts."""
    with ThreadPoolExecutor(1) as pool, _without_scipy(), _in_a_hurry():
        stored = pool.submit(archives.read, models)
        from mlattice.model import store
        from mlattice.prediction.predictor import Predictor, start_numba

        model = pool.submit(lambda: store.model_of(stored.result()))
        start_numba()
        return Predictor(model.result())


@contextmanager
def _without_scipy() -> Iterator[None]:
    """Numba would spend 0.3 s on importing SciPy and its BLAS, which no kernel uses."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("scipy", None)  # its import now fails, as if it were absent
    try:
        yield
    finally:
        if modules["scipy"] is None:
            del modules["scipy"]


@contextmanager
def _in_a_hurry() -> Iterator[None]:
    """Imports make no garbage, and should not keep the threads that unpack waiting for the GIL."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)
