"""A space group's settings: which ones a name can mean, and which one a cell is in."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple
from unicodedata import normalize

import gemmi
import numpy as np

from mlattice.crystal.space_groups import parse_group
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP, CrystalSystem
from mlattice.errors import RefusalError

_TABULATED = 530  # gemmi lists the International Tables' settings first, in spglib's order
_EDGE_TOLERANCE, _ANGLE_TOLERANCE = 0.01, 1.0
_LONGEST_EDGE = 2000.0
_ALPHA, _BETA, _GAMMA = 3, 4, 5
_ORIGINS = {"s": "1", "z": "2"}  # as the ICSD writes them


class Setting(NamedTuple):
    """A choice of axes and origin for a space group, and what it asks of a cell."""

    group: int
    symbol: str
    """Such as `P 1 21/n 1`, without the origin."""
    choice: str
    """The origin (1, 2), the axes of an R group (h, r), or nothing."""
    qualifier: str
    """The change of axes, as in `P21/c:b2`."""
    hall: str
    equal: tuple[tuple[int, ...], ...]
    """The places, among the six parameters, of those that must be equal."""
    fixed: tuple[tuple[int, float], ...]
    """The place and size of each fixed angle."""


type Operations = tuple[np.ndarray, np.ndarray]
"""Rotations (n, 3, 3) and translations (n, 3), on fractional coordinates."""


def as_arrays(operations: Sequence[gemmi.Op]) -> Operations:
    """gemmi's operations, which count in 24ths."""
    rotations = np.array([operation.rot for operation in operations]) / gemmi.Op.DEN
    return rotations, np.array([operation.tran for operation in operations]) / gemmi.Op.DEN


@cache
def operations_of(setting: Setting) -> Operations:
    """Every operation, with the centring."""
    return as_arrays(list(gemmi.symops_from_hall(setting.hall)))


def _setting(entry: gemmi.SpaceGroup) -> Setting:
    system = SYSTEM_OF_GROUP[entry.number]
    choice = entry.ext.strip("\0").lower()
    equal: tuple[tuple[int, ...], ...] = ()
    fixed = dict.fromkeys((_ALPHA, _BETA, _GAMMA), 90.0)
    if choice == "r":
        equal, fixed = ((0, 1, 2), (_ALPHA, _BETA, _GAMMA)), {}
    elif system == CrystalSystem.TRICLINIC:
        fixed = {}
    elif system == CrystalSystem.MONOCLINIC:
        del fixed[_ALPHA + "abc".index(entry.monoclinic_unique_axis())]
    elif system == CrystalSystem.CUBIC:
        equal = ((0, 1, 2),)
    elif system != CrystalSystem.ORTHORHOMBIC:
        equal = ((0, 1),)
        fixed[_GAMMA] = 90.0 if system == CrystalSystem.TETRAGONAL else 120.0
    return Setting(
        entry.number, entry.hm, choice, entry.qualifier, entry.hall, equal, tuple(fixed.items())
    )


@cache
def _all_settings() -> list[Setting]:
    return [_setting(entry) for entry in gemmi.spacegroup_table()]


@cache
def settings_of(group: int) -> tuple[Setting, ...]:
    """The group's tabulated settings. The first is the standard one."""
    return tuple(setting for setting in _all_settings()[:_TABULATED] if setting.group == group)


def _is_spelled(setting: Setting, key: str) -> bool:
    lattice, *axes = setting.symbol.lower().split()
    spellings = [lattice + "".join(axes)]
    system = SYSTEM_OF_GROUP[setting.group]
    if system == CrystalSystem.MONOCLINIC:
        spellings.append(lattice + "".join(axis for axis in axes if axis != "1"))
    elif system == CrystalSystem.ORTHORHOMBIC:
        key = re.sub("21?/", "", key)  # the full symbol's axes
    pattern = re.escape(key).replace("e", "[abc]")  # a double glide has either letter
    return any(re.fullmatch(pattern, spelling) for spelling in spellings)


@lru_cache(4096)
def settings_named(name: str) -> tuple[Setting, ...]:
    """The settings that a number or symbol can mean, the likeliest first."""
    key = re.sub(r"[\s_(){}$]", "", normalize("NFKC", name[:60]).lower().replace("−", "-"))
    key, _, suffix = re.sub(r"(?<=[^:])([sz])$", r":\1", key).partition(":")
    try:
        settings = settings_of(parse_group(name)[0])
    except RefusalError:
        # Centred cells that the Tables leave out, such as C-1 and F4/mmm.
        if centred := [s for s in _all_settings()[_TABULATED:] if _is_spelled(s, key)]:
            return tuple(centred)
        raise
    qualified = [s for s in settings if suffix and s.qualifier == suffix]
    named = qualified or [s for s in settings if _is_spelled(s, key)] or settings
    chosen = _ORIGINS.get(suffix, suffix)
    return tuple([s for s in named if s.choice == chosen and chosen.isdecimal()] or named)


def fitting(settings: Sequence[Setting], given: Sequence[float]) -> list[Setting]:
    """Those of `settings` with the cell's unique axis, or with its kind of axes for an R group."""
    first = settings[0]
    if first.choice in ("h", "r"):
        is_hexagonal = (
            abs(given[_GAMMA] - 120) <= _ANGLE_TOLERANCE
            or abs(given[2] - given[0]) > _EDGE_TOLERANCE * given[0]
            or (math.isnan(given[2]) and not abs(given[_ALPHA] - 90) > 0)
        )
        return [s for s in settings if (s.choice == "h") == is_hexagonal]
    if len(first.fixed) != 2:
        return list(settings)
    leans = {
        fixed: sum(abs(given[place] - 90) for place, _ in fixed if not math.isnan(given[place]))
        for fixed in dict.fromkeys(s.fixed for s in settings)
    }
    best = min(leans, key=leans.__getitem__)
    return [s for s in settings if s.fixed == best]


def completed(given: Sequence[float], setting: Setting) -> list[float]:
    """The cell with the setting's exact equalities and angles. These may be NaN in `given`."""
    cell = list(given)
    for places in setting.equal:
        if known := [given[place] for place in places if not math.isnan(given[place])]:
            mean = known[0] if min(known) == max(known) else sum(known) / len(known)
            for place in places:
                cell[place] = mean
    for place, angle in setting.fixed:
        cell[place] = angle
    if not (min(cell) > 0 and max(cell[:3]) < _LONGEST_EDGE and max(cell[3:]) < 180):
        _require_all(cell, setting)
        raise RefusalError("Edges must be positive, in Å, and angles between 0 and 180 degrees.")
    if cell != given:
        _require_close(given, cell, setting)
    _require_all(cell, setting)
    return cell


def _require_all(cell: Sequence[float], setting: Setting) -> None:
    if math.isnan(sum(cell)):
        missing = next(n for n, value in zip(PARAMETERS, cell, strict=True) if math.isnan(value))
        raise RefusalError(f"{missing} is missing, and {_described(setting)} needs it.")


def _require_close(given: Sequence[float], cell: Sequence[float], setting: Setting) -> None:
    for place, (before, after) in enumerate(zip(given, cell, strict=True)):
        if abs(after - before) > (_EDGE_TOLERANCE * after if place < 3 else _ANGLE_TOLERANCE):
            raise RefusalError(
                f"{PARAMETERS[place]} = {before:g} does not fit {_described(setting)}."
            )


def _described(setting: Setting) -> str:
    axes = {"h": " on hexagonal axes", "r": " on rhombohedral axes"}.get(setting.choice, "")
    return f"the {SYSTEM_NAMES[SYSTEM_OF_GROUP[setting.group]]} cell of {setting.symbol}{axes}"
