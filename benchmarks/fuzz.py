"""Fuzzes the formula parser with atheris, and checks the cell of whatever it accepts.

python -m benchmarks.fuzz -max_total_time=120 -timeout=2 -seed=1
"""

import math
import sys

import atheris

# The parser alone: Numba cannot compile the probes.
with atheris.instrument_imports(include=["mlattice"]):
    import mlattice.chemistry.formula  # noqa: F401

from mlattice import Predictor
from mlattice.errors import RefusalError

# Each input is also read as pieces of formulas, so that mutations get past the first checks.
_PIECES = [*"0123456789.,()[]{}·*/-+_$ ₂½xδHODTCNeo", "Na", "Cl", "Fe", "Si", "H2O", "0.5", "1/3"]


def main() -> None:
    """Run libFuzzer with the command line's options."""
    predictor = Predictor.load()
    predictor.warm_up()

    def one_input(data: bytes) -> None:
        pieces = "".join(_PIECES[byte % len(_PIECES)] for byte in data)
        for text in (pieces, data.decode(errors="ignore")):
            try:
                cell = predictor.predict(text, top_k=1)
            except RefusalError:
                continue
            sizes = (cell["a"], cell["b"], cell["c"], cell["volume"], cell["density"])
            if not all(0 < size < math.inf for size in sizes):
                raise AssertionError(f"{text!r} gave {cell}")

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
