"""A row's cell, from the setting that it was typed in to the standard one."""

import math
from typing import NamedTuple

import numpy as np

from mlattice.crystal.cell import volume_of
from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.errors import RefusalError
from mlattice_train.settings import (
    Setting,
    completed,
    fitting,
    operations_of,
    settings_named,
    settings_of,
)
from mlattice_train.symmetry import standard_cell

_FLATTEST = 0.01  # the volume over a × b × c


class Axes(NamedTuple):
    """A conventional cell: b is unique and β obtuse if monoclinic, and R axes are hexagonal."""

    group: int
    cell: list[float]
    is_standard: bool
    """False where the lattice is right, but the group may lie on it in another setting."""
    scale: float = 1.0
    """Its volume over that of the cell as typed."""


def standard_axes(name: str, given: list[float], *, vouched: bool) -> Axes:
    """The cell of a row with this space group. What symmetry implies may be NaN in `given`.

    `vouched` says that the row is known to be in the standard setting, as a bare number is not.
    """
    named = settings_named(name)
    settings = fitting(named, given)
    try:
        cell = completed(given, settings[0])
    except RefusalError:
        # P21/c over a cell with an oblique γ names the group, and not its setting.
        settings = fitting(settings_of(named[0].group), given)
        if settings[0].fixed == fitting(named, given)[0].fixed:
            raise
        cell = completed(given, settings[0])
    if volume_of(np.array(cell)) < _FLATTEST * math.prod(cell[:3]):
        raise RefusalError("No cell has these three angles.")

    setting, standard = settings[0], settings_of(settings[0].group)[0]
    is_unique = SYSTEM_OF_GROUP[setting.group] > CrystalSystem.ORTHORHOMBIC
    if setting == standard and (vouched or is_unique):
        return Axes(setting.group, _b_unique(cell, setting), is_standard=True)
    # Cmme, say, names two settings that differ only in their origins.
    if len({s.symbol for s in settings}) > 1 and len(settings) == len(
        fitting(settings_of(setting.group), given)
    ):
        return Axes(setting.group, _b_unique(cell, setting), is_standard=False)
    group, cell, scale = standard_cell(cell, operations_of(setting))
    return Axes(group, completed(cell, settings_of(group)[0]), True, scale)


def _b_unique(cell: list[float], setting: Setting) -> list[float]:
    if SYSTEM_OF_GROUP[setting.group] != CrystalSystem.MONOCLINIC:
        return cell
    [unique] = {0, 1, 2} - {place - 3 for place, _ in setting.fixed}
    beta = cell[3 + unique]
    return [
        cell[(unique - 1) % 3],
        cell[unique],
        cell[(unique + 1) % 3],
        90.0,
        max(beta, 180 - beta),
        90.0,
    ]
