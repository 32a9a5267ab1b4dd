"""A prediction as input for a structure-prediction code.

Each code takes the volume of something different, and none complains of the wrong one. Here the
composition is always the whole conventional cell, taken once, so that all of them mean the cell.
"""

import re
from collections.abc import Callable
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

from mlattice.errors import RefusalError

if TYPE_CHECKING:
    from mlattice.schemas import Prediction


class _Seed(NamedTuple):
    name: str
    counts: dict[str, int]
    volume: float
    deviation: float
    """Of a normal distribution with the volume's interval, in Å³."""

    @property
    def symbols(self) -> str:
        return " ".join(self.counts)

    @property
    def numbers(self) -> str:
        return " ".join(map(str, self.counts.values()))


def _airss(seed: _Seed) -> str:
    """#VARVOL is the volume of the listed rows, before NUM and NFORM: so one row for each atom."""
    edge = f"{seed.volume ** (1 / 3):.5f}"
    rows = "".join(
        f"{symbol} 0.0 0.0 0.0 # {symbol}{index + 1} % NUM=1\n"
        for symbol, count in seed.counts.items()
        for index in range(count)
    )
    return (
        f"%BLOCK LATTICE_CART\n{edge} 0 0\n0 {edge} 0\n0 0 {edge}\n%ENDBLOCK LATTICE_CART\n\n"
        f"#VARVOL={seed.volume:.3f}\n#NFORM=1\n\n"
        f"%BLOCK POSITIONS_FRAC\n{rows}%ENDBLOCK POSITIONS_FRAC\n"
    )


def _cryspy(seed: _Seed) -> str:
    """`vol_mu` is the volume of the cell that holds `nat`. CrySPY needs the other sections too."""
    deviation = min(seed.deviation, seed.volume / 5)  # a draw must not be a negative volume
    return (
        "# [basic] and [ASE] are starting values: set them for your own run.\n"
        "[basic]\nalgo = RS\ncalc_code = ASE\ntot_struc = 20\nnstage = 1\nnjob = 1\n"
        "jobcmd = bash\njobfile = job_cryspy\n\n"
        f"[structure]\natype = {seed.symbols}\nnat = {seed.numbers}\n"
        f"vol_mu = {seed.volume:.3f}\nvol_sigma = {deviation:.3f}\n\n"
        "[ASE]\nase_python = ase_in.py\n"
    )


def _uspex(seed: _Seed) -> str:
    """One number in Latticevalues is the cell's volume; six would fix the cell."""
    return (
        f"% atomType\n{seed.symbols}\n% EndAtomType\n\n"
        f"% numSpecies\n{seed.numbers}\n% EndNumSpecies\n\n"
        f"% Latticevalues\n{seed.volume:.3f}\n% Endvalues\n"
    )


def _calypso(seed: _Seed) -> str:
    """Volume is that of one formula unit, which here is the cell."""
    return (
        f"SystemName = {seed.name}\nNumberOfSpecies = {len(seed.counts)}\n"
        f"NameOfAtoms = {seed.symbols}\nNumberOfAtoms = {seed.numbers}\n"
        f"NumberOfFormula = 1 1\nVolume = {seed.volume:.3f}\n"
    )


EXPORTERS: dict[str, Callable[[_Seed], str]] = {
    "airss": _airss,
    "cryspy": _cryspy,
    "uspex": _uspex,
    "calypso": _calypso,
}


def export(code: str, prediction: "Prediction", confidence: float) -> str:
    """The input text for `code`, from a prediction whose intervals have this `confidence`."""
    name = prediction["cell_formula"]
    if "." in name:
        raise RefusalError(
            f"A search code needs whole atoms, and the cell is {name}: "
            "give a z that makes every count whole."
        )
    counts = {symbol: int(n or 1) for symbol, n in re.findall(r"([A-Z][a-z]?)([0-9]*)", name)}
    low, high = prediction["intervals"]["volume"]
    deviation = (high - low) / 2 / NormalDist().inv_cdf((1 + confidence) / 2)
    return EXPORTERS[code](_Seed(name, counts, prediction["volume"], deviation))
