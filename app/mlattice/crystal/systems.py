"""The seven crystal systems."""

from enum import IntEnum
from unicodedata import normalize

from mlattice.errors import RefusalError

PARAMETERS = ("a", "b", "c", "alpha", "beta", "gamma")
MEASURES = (*PARAMETERS, "volume")


class CrystalSystem(IntEnum):
    """In the order of the space-group numbers. Arrays of the model are indexed by these values."""

    TRICLINIC = 0
    MONOCLINIC = 1
    ORTHORHOMBIC = 2
    TETRAGONAL = 3
    TRIGONAL = 4
    HEXAGONAL = 5
    CUBIC = 6


SYSTEM_NAMES = tuple(system.name.lower() for system in CrystalSystem)

GROUP_RANGES = ((1, 2), (3, 15), (16, 74), (75, 142), (143, 167), (168, 194), (195, 230))
"""Each system's first and last space group."""

SYSTEM_OF_GROUP = {
    group: system
    for system, (first, last) in enumerate(GROUP_RANGES)
    for group in range(first, last + 1)
}

FREE_PARAMETERS = (
    PARAMETERS,
    ("a", "b", "c", "beta"),
    ("a", "b", "c"),
    ("a", "c"),
    ("a", "c"),
    ("a", "c"),
    ("a",),
)

_BY_NAME = {name: system for system, name in enumerate(SYSTEM_NAMES)}
_BY_NAME["rhombohedral"] = _BY_NAME["trigonal"]


def parse_system(name: str) -> int:
    """The `CrystalSystem` value of a name in any letter case."""
    try:
        return _BY_NAME[normalize("NFKC", name[:100]).strip().lower()]
    except KeyError:
        raise RefusalError(
            f"{name[:40]!r} is not a crystal system: use one of {', '.join(SYSTEM_NAMES)}.",
            "crystal_system",
        ) from None
