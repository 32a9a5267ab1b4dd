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
_ON_HEXAGONAL_AXES = (CrystalSystem.TRIGONAL, CrystalSystem.HEXAGONAL)
_OVERBAR = re.compile(r"\\(?:bar|overline)\{?([1-6])\}?|([1-6])(?:[\u0304\u0305\u00af]|bar)")
_SUFFIX = re.compile(
    r"(?P<name>.+?)\s*(?::\s*(?P<choice>[-123abchrsz]+)|(?P<letter>[hrsz])"
    r"|[(,]?\s*(?:origin(?: choice)?|o)\s*(?P<origin>[12])\)?)"
)
_ORIGINS = {"s": "1", "z": "2"}  # as the ICSD writes them
_NUMBER = re.compile(r"(?:#|no\.?|sg)? ?([0-9]+)(?:\.0+)?")
_SYMBOL_AND_NUMBER = [
    re.compile(pattern)
    for pattern in (
        r"(?P<symbol>[a-z].*?)[\s,]*[(\[]?\s*(?:#|no\.?)\s*(?P<number>[0-9]+)[)\]]?",
        r"(?P<symbol>[a-z].*?)\s*[(\[]\s*(?P<number>[0-9]+)\s*[)\]]",
        r"(?P<symbol>[a-z].*?)[\s,]+(?P<number>[0-9]{2,3})",
        r"(?:#|no\.?)? ?(?P<number>[0-9]+)[\s,:(\[]+(?P<symbol>[a-z].*?)\]?",
    )
]
_DASHES = str.maketrans(dict.fromkeys("−–—‐‑", "-"))
_NOT_SIGNIFICANT = re.compile(r"[\s_(){}$\u200b-\u200f\ufeff]")


class SpaceGroup(NamedTuple):
    """A group in its standard setting."""

    number: int
    symbol: str
    bravais_lattice: str
    """As a Pearson symbol without its count, such as cF."""


class _Named(NamedTuple):
    """What a name says."""

    number: int
    is_standard: bool
    is_rhombohedral: bool = False
    """Whether it asks for an R group's rhombohedral axes."""


class _Tables(NamedTuple):
    groups: dict[int, SpaceGroup]
    spellings: dict[str, _Named]
    suffixes: dict[int, dict[str, bool]]
    """What may follow each group's name, and whether that keeps the standard axes."""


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


def _suffixes(setting: Any) -> set[str]:
    """The setting's choice, such as `2cab` or `-b1`, and its origin or unique axis alone."""
    choice: str = setting.choice.lower()
    system = SYSTEM_OF_GROUP[setting.number]
    if system == CrystalSystem.MONOCLINIC:
        return {choice, choice.strip("-123")}
    if system == CrystalSystem.ORTHORHOMBIC:
        return {choice, choice.lstrip("12") or "abc"}
    return {choice, "h"} if system in _ON_HEXAGONAL_AXES else {choice}


@cache
def _tables() -> _Tables:
    tables = _Tables({}, {}, {})
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        settings: list[Any] = [spglib.get_spacegroup_type(hall + 1) for hall in range(_SETTINGS)]
    for setting in settings:
        number, symbol = setting.number, setting.international_short
        is_first = number not in tables.groups  # spglib lists each group's standard setting first
        if is_first:
            centring = "C" if symbol[0] in "AB" else symbol[0]
            family = _FAMILY_LETTERS[SYSTEM_OF_GROUP[number]]
            tables.groups[number] = SpaceGroup(number, symbol, family + centring)
            tables.suffixes[number] = {"1": True}  # the only origin is the first
        for spelling in _spellings(setting):
            tables.spellings.setdefault(spelling, _Named(number, is_first))
        for suffix in _suffixes(setting):  # another origin leaves the cell as it is
            tables.suffixes[number].setdefault(suffix, is_first or setting.choice == "2")
    return tables


@cache
def space_group(number: int) -> SpaceGroup:
    """The group with this number, 1 to 230."""
    return _tables().groups[number]


def parse_group(value: int | str) -> tuple[int, str | None]:
    """The group's number and, if `value` names another setting than the standard, a warning."""
    shown = repr(str(value)[:40])
    text = unicodedata.normalize("NFKC", str(value)[:60].replace("\u00af", "\u0304"))
    text = _OVERBAR.sub(r"-\1\2", text.strip().lower().translate(_DASHES))
    pairs = [
        (symbol, int(match["number"]))
        for pattern in _SYMBOL_AND_NUMBER
        if (match := pattern.fullmatch(text)) and (symbol := _with_suffix(match["symbol"]))
    ]
    # P2 (3) is a symbol with its number, but P2(1) is a screw axis.
    named = next((one for one, number in pairs if one.number == number), None) or _with_suffix(text)
    if not named and pairs:
        symbol, number = pairs[0]
        raise RefusalError(
            f"{shown} is not a space group: its symbol is group {symbol.number}, not {number}. "
            "Give one of them.",
            "space_group",
        )
    if not named:
        raise RefusalError(f"{shown} is not a space group: {_advice(text)}.", "space_group")
    if named.is_standard:
        return named.number, None
    axes = ", on hexagonal axes" if named.is_rhombohedral else ""
    return named.number, (
        f"{value} is another setting of space group {named.number}. "
        f"The cell is given in the standard setting, {space_group(named.number).symbol}{axes}."
    )


def _bare(text: str) -> _Named | None:
    """What a number or a symbol alone names."""
    if match := _NUMBER.fullmatch(text):
        return _Named(int(match[1]), True) if int(match[1]) in SYSTEM_OF_GROUP else None
    return _tables().spellings.get(_key(text))


def _with_suffix(text: str) -> _Named | None:
    """The same, with perhaps a choice of origin or axes that the group has."""
    if not (match := _SUFFIX.fullmatch(text)):
        return _bare(text)
    suffix = match["choice"] or match["letter"] or match["origin"]
    suffix = _ORIGINS.get(suffix, suffix)
    if not (named := _bare(match["name"])) or suffix not in _tables().suffixes[named.number]:
        return _bare(text)  # No 2 is a number, and no origin
    keeps_axes = _tables().suffixes[named.number][suffix]
    return _Named(named.number, named.is_standard and keeps_axes, suffix == "r")


def _advice(text: str) -> str:
    if (match := _SUFFIX.fullmatch(text)) and (named := _bare(match["name"])):
        symbol = space_group(named.number).symbol
        return f"{symbol} has no such choice of origin or axes, so leave the suffix out"
    return "give a number from 1 to 230 or a symbol such as Fm-3m or P21/c"
