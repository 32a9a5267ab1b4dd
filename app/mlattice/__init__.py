"""mlattice: a crystal's unit cell from its formula."""

from typing import TYPE_CHECKING

from mlattice.errors import MlatticeError, ModelError, RefusalError

__version__ = "2.0.0"
__all__ = ["MlatticeError", "ModelError", "Predictor", "RefusalError", "__version__"]

if TYPE_CHECKING:
    from mlattice.prediction.predictor import Predictor
else:

    def __getattr__(name: str) -> type:
        """Import `Predictor` on first use, so that `mlattice --help` loads none of the science."""
        if name != "Predictor":
            raise AttributeError(f"module 'mlattice' has no attribute {name!r}")
        from mlattice.prediction.predictor import Predictor

        return Predictor

    def __dir__() -> list[str]:
        return __all__
