"""Space groups by number or Hermann–Mauguin symbol, from spglib's table of 530 settings."""

import re
import unicodedata
import warnings
from functools import cache
from typing import Any, NamedTuple

import spglib

from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.errors import RefusalError

_SETTINGS = 530
_FAMILY_LETTERS = "amothhc"
_OVERBAR = re.compile(r"\\(?:bar|overline)\{?([1-6])\}?|([1-6])(?:[\u0304\u0305\u00af]|bar)")
_ORIGIN_OR_AXES = re.compile(r"(.+?)(?:\s*:\s*([12hr])|\s+([hrsz]))")
_DASHES = str.maketrans(dict.fromkeys("−–—‐‑", "-"))
_NOT_SIGNIFICANT = re.compile(r"[\s_(){}$\u200b-\u200f\ufeff]")


class SpaceGroup(NamedTuple):
    """A group in its standard setting."""

    number: int
    symbol: str
    bravais_lattice: str
    """As a Pearson symbol without its count, such as cF."""


def _key(symbol: str) -> str:
    return _NOT_SIGNIFICANT.sub("", symbol).lower()


def _spellings(setting: Any) -> set[str]:
    """Every usual way to write one of spglib's settings."""
    lattice, *axes = setting.international_full.split()
    names = {setting.international_full, setting.international.split("=")[-1]}
    system = SYSTEM_OF_GROUP[setting.number]
    if system == CrystalSystem.MONOCLINIC:
        names.add(lattice + "".join(axis for axis in axes if axis != "1"))
    if system == CrystalSystem.CUBIC:
        names |= {name.replace("-3", "3") for name in names}  # Fm3m, as written before 1983
    for name in [name for name in names if "e" in name]:
        # A double glide e had the letter of either of its two directions before 2002: Cmca.
        normal = next(place for place, axis in enumerate(axes) if "e" in axis)
        names |= {name.replace("e", glide) for glide in "abc" if glide != "abc"[normal]}
    return {_key(name) for name in names}


@cache
def _tables() -> tuple[dict[int, SpaceGroup], dict[str, tuple[int, bool]]]:
    """Groups by number; and by spelling, the number and whether the setting is standard."""
    groups: dict[int, SpaceGroup] = {}
    spellings: dict[str, tuple[int, bool]] = {}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        settings: list[Any] = [spglib.get_spacegroup_type(hall + 1) for hall in range(_SETTINGS)]
    for setting in settings:
        number, symbol = setting.number, setting.international_short
        is_standard = number not in groups  # spglib lists each group's standard setting first
        if is_standard:
            centring = "C" if symbol[0] in "AB" else symbol[0]
            family = _FAMILY_LETTERS[SYSTEM_OF_GROUP[number]]
            groups[number] = SpaceGroup(number, symbol, family + centring)
        for spelling in _spellings(setting):
            spellings.setdefault(spelling, (number, is_standard))
    return groups, spellings


@cache
def space_group(number: int) -> SpaceGroup:
    """The group with this number, 1 to 230."""
    return _tables()[0][number]


def parse_group(value: int | str) -> tuple[int, str | None]:
    """The group's number and, if `value` names another setting than the standard, a warning."""
    text = unicodedata.normalize("NFKC", str(value)[:60].replace("\u00af", "\u0304"))
    text = _OVERBAR.sub(r"-\1\2", text.strip().lower().translate(_DASHES))
    choice = None
    if match := _ORIGIN_OR_AXES.fullmatch(text):
        text, choice = match[1], match[2] or match[3]
    if match := re.fullmatch(r"(?:#|no\.?)? ?([0-9]+)(?:\.0+)?", text):
        number, is_standard = int(match[1]), True
    else:
        number, is_standard = _tables()[1].get(_key(text), (0, True))
    if number not in SYSTEM_OF_GROUP:
        raise RefusalError(
            f"{str(value)[:40]!r} is not a space group: give a number from 1 to 230 "
            "or a symbol such as Fm-3m or P21/c.",
            "space_group",
        )
    if is_standard and choice != "r":
        return number, None
    axes = ", on hexagonal axes" if choice == "r" else ""
    return number, (
        f"{value} is another setting of space group {number}. "
        f"The cell is given in the standard setting, {space_group(number).symbol}{axes}."
    )
