"""The Wyckoff positions of the 230 space groups, in their standard settings.

Each line of wyckoff_positions.txt is a group's number and its positions, as `24e:1`: multiplicity,
letter and free coordinates. They are the International Tables', as pymatgen lists them.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple


class Position(NamedTuple):
    """One Wyckoff position of a conventional cell."""

    multiplicity: int
    letter: str
    free_coordinates: int


@cache
def wyckoff_positions() -> dict[int, list[Position]]:
    """Each group's positions from `a` to the general one, by the group's number."""
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="ascii").splitlines()
    return {
        int(group): [Position(int(entry[:-3]), entry[-3], int(entry[-1])) for entry in entries]
        for group, *entries in map(str.split, lines)
    }
