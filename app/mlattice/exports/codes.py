"""A seed in the syntax of each code.

Each code takes the volume of something different, and none complains of the wrong one. Here the
atoms are always the whole simulation cell, taken once, so that all of them mean that cell.
"""

import re
import textwrap
from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement
from typing import NamedTuple

_AIRSS_LINE = 400
"""buildcell reads no more of a line."""
_CALYPSO_NAME = 40
_NOT_IN_A_COMMENT = re.compile(r"[#%{}\s\x00-\x1f]+")


class Seed(NamedTuple):
    """What a search starts from."""

    name: str
    counts: dict[str, int]
    volume: float  # Å³
    deviation: float
    """Of a normal distribution with the volume's interval, in Å³."""
    separations: list[list[float]]
    """The least distance in Å for each pair of elements, in the order of `counts`."""
    group: int | None
    cell: tuple[float, ...] | None
    """a, b, c (Å), alpha, beta, gamma (degrees), where they are those of `group` and `counts`."""
    warnings: list[str]


def _line(values: Iterable[object], form: str = "") -> str:
    return " ".join(format(value, form) for value in values)


def _comments(mark: str, seed: Seed) -> str:
    """The warnings. They can quote the request, so what a code might obey is taken out."""
    texts = (_NOT_IN_A_COMMENT.sub(" ", f"Warning: {warning}") for warning in seed.warnings)
    return "".join(f"{mark} {line}\n" for text in texts for line in textwrap.wrap(text, 96))


def _suggested_cell(mark: str, seed: Seed) -> str:
    """For a code that would keep a given cell through its whole search."""
    return f"{mark} Predicted cell: {_line(seed.cell, '.4f')}\n" if seed.cell else ""


def _airss_separations(seed: Seed) -> str:
    """The least of all, and then each pair's if the line has room for them."""
    least = f"#MINSEP={min(map(min, seed.separations)):.2f}"
    pairs = combinations_with_replacement(enumerate(seed.counts), 2)
    line = least + "".join(f" {a}-{b}={seed.separations[i][j]:.2f}" for (i, a), (j, b) in pairs)
    return line if len(line) < _AIRSS_LINE else least


def _airss(seed: Seed) -> str:
    """#VARVOL is the volume of the listed rows, before NUM and NFORM: so one row for each atom.

    #FIX builds every structure in the given cell, and leaves the relaxation free to change it.
    """
    if seed.cell:
        edges, angles = _line(seed.cell[:3], ".5f"), _line(seed.cell[3:], ".5f")
        lattice = f"%BLOCK LATTICE_ABC\n{edges}\n{angles}\n#FIX\n%ENDBLOCK LATTICE_ABC"
    else:
        edge = f"{seed.volume ** (1 / 3):.5f}"
        vectors = f"{edge} 0 0\n0 {edge} 0\n0 0 {edge}"
        lattice = f"%BLOCK LATTICE_CART\n{vectors}\n%ENDBLOCK LATTICE_CART"
    group = f"#SYMMNO={seed.group}\n" if seed.group else ""
    rows = "".join(
        f"{symbol} 0.0 0.0 0.0 # {symbol}{index + 1} % NUM=1\n"
        for symbol, count in seed.counts.items()
        for index in range(count)
    )
    return (
        f"{_comments('##', seed)}{lattice}\n\n"
        f"#VARVOL={seed.volume:.3f}\n#NFORM=1\n{group}{_airss_separations(seed)}\n\n"
        f"%BLOCK POSITIONS_FRAC\n{rows}%ENDBLOCK POSITIONS_FRAC\n"
    )


def _cryspy(seed: Seed) -> str:
    """`vol_mu` is the volume of the cell that holds `nat`. CrySPY needs the other sections too."""
    deviation = min(seed.deviation, seed.volume / 5)  # a draw must not be a negative volume
    group = f"spgnum = {seed.group}\n" if seed.group else ""
    separations = "".join(
        f"mindist_{number} = {_line(row, '.2f')}\n"
        for number, row in enumerate(seed.separations, 1)
    )
    return (
        f"{_comments('#', seed)}"
        "# [basic] and [ASE] are starting values: set them for your own run.\n"
        "[basic]\nalgo = RS\ncalc_code = ASE\ntot_struc = 20\nnstage = 1\nnjob = 1\n"
        "jobcmd = bash\njobfile = job_cryspy\n\n"
        f"[structure]\natype = {_line(seed.counts)}\nnat = {_line(seed.counts.values())}\n"
        f"vol_mu = {seed.volume:.3f}\nvol_sigma = {deviation:.3f}\n{group}{separations}\n"
        "[ASE]\nase_python = ase_in.py\n"
    )


def _uspex(seed: Seed) -> str:
    """One number in Latticevalues is the cell's volume. IonDistances is upper triangular."""
    group = f"% symmetries\n{seed.group}\n% EndSymmetries\n\n" if seed.group else ""
    separations = "".join(
        _line([0] * index + row[index:], ".2f") + "\n" for index, row in enumerate(seed.separations)
    )
    return (
        f"{_comments('%', seed)}{_suggested_cell('%', seed)}"
        f"% atomType\n{_line(seed.counts)}\n% EndAtomType\n\n"
        f"% numSpecies\n{_line(seed.counts.values())}\n% EndNumSpecies\n\n"
        f"{group}% IonDistances\n{separations}% EndDistances\n\n"
        f"% Latticevalues\n{seed.volume:.3f}\n% Endvalues\n"
    )


def _calypso(seed: Seed) -> str:
    """Volume is that of one formula unit, which here is the cell."""
    group = f"SpeSpaceGroup = {seed.group} {seed.group}\n" if seed.group else ""
    separations = "".join(_line(row, ".2f") + "\n" for row in seed.separations)
    return (
        f"{_comments('#', seed)}{_suggested_cell('#', seed)}"
        f"SystemName = {seed.name[:_CALYPSO_NAME]}\nNumberOfSpecies = {len(seed.counts)}\n"
        f"NameOfAtoms = {_line(seed.counts)}\nNumberOfAtoms = {_line(seed.counts.values())}\n"
        f"NumberOfFormula = 1 1\nVolume = {seed.volume:.3f}\n{group}"
        f"@DistanceOfIon\n{separations}@End\n"
    )


class Code(NamedTuple):
    """A structure-prediction code."""

    write: Callable[[Seed], str]
    is_primitive: bool = False
    """Whether it takes the listed atoms for the primitive cell of a centred group."""


CODES = {
    "airss": Code(_airss, is_primitive=True),
    "cryspy": Code(_cryspy, is_primitive=True),
    "uspex": Code(_uspex),
    "calypso": Code(_calypso),
}
