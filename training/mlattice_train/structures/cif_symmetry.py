"""Every symmetry that a CIF's operations, symbols and number allow, and that its cell can have."""

import math
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import gemmi
import numpy as np
import spglib

from mlattice.crystal.systems import PARAMETERS
from mlattice.errors import RefusalError
from mlattice_train.settings import (
    Operations,
    Setting,
    as_arrays,
    completed,
    fitting,
    operations_of,
    settings_named,
)
from mlattice_train.structures.cif_text import Statement, parse_operations
from mlattice_train.symmetry import vectors_of

_METRIC_TOLERANCE = 0.02  # of a cosine, or of a squared edge: about 1° or 1%
_MOST_OPERATIONS = 1536  # Fm-3m in a doubled cell


class Symmetry(NamedTuple):
    """One reading of the file's symmetry, with the cell made exact for it."""

    name: str
    group: int
    operations: Operations
    vectors: np.ndarray


def symmetries_of(statement: Statement) -> tuple[list[Symmetry], list[str]]:
    """The readings to choose from, and what the file states that none of them can be.

    Operations and Hall symbols fix the setting. A symbol, and then a number, adds readings only
    where it names another group than those before it.
    """
    found: list[Symmetry] = []
    problems: list[str] = []
    names = [name for name in (statement.symbol, statement.number) if name]
    named: list[tuple[Setting, ...]] = []
    for name in names:
        with suppress(RefusalError):
            named.append(settings_named(name))
    cell = _filled(statement.cell, named)

    def add(name: str, operations: Operations, group: int = 0) -> None:
        try:
            vectors = _exact(cell, operations, name)
            found.append(
                Symmetry(name, group or _group_of(operations, vectors), operations, vectors)
            )
        except RefusalError as refusal:
            problems.append(str(refusal))

    if statement.operations:
        try:
            add("its operations", as_arrays(parse_operations(statement.operations)))
        except RefusalError as refusal:
            problems.append(str(refusal))
    if statement.hall and not found:
        try:
            add(statement.hall, as_arrays(list(gemmi.symops_from_hall(statement.hall))))
        except RuntimeError, ValueError:
            problems.append(f"{statement.hall[:40]!r} is not a Hall symbol")
    for settings in named:
        group = settings[0].group
        # Programs that know no better write P1 beside the true operations.
        if not any(group in (known.group, 1) for known in found):
            for setting in fitting(settings, cell):
                name = f"{setting.symbol}:{setting.choice}".rstrip(":")
                add(name, operations_of(setting), setting.group)
    if not found and (problems or names):
        raise RefusalError(problems[0] if problems else f"{names[0][:40]!r} is not a space group")
    if not found:
        add("no symmetry", as_arrays([gemmi.Op("x,y,z")]), 1)
    return found, list(dict.fromkeys(problems))


def _filled(given: list[float], named: list[tuple[Setting, ...]]) -> list[float]:
    """The cell, with what its group implies. In a CIF an angle is otherwise 90° by default."""
    if math.isnan(sum(given)) and named and named[0][0].group > 1:
        given = completed(given, fitting(named[0], given)[0])
    cell = [*given[:3], *(90.0 if math.isnan(angle) else angle for angle in given[3:])]
    for name, value, limit in zip(PARAMETERS, cell, [2000] * 3 + [180] * 3, strict=True):
        if not 0 < value < limit:
            raise RefusalError(f"its cell has no usable {name}")
    if not gemmi.UnitCell(*cell).volume > 0.01 * math.prod(cell[:3]):
        raise RefusalError("no cell has its three angles")
    return cell


def _exact(cell: list[float], operations: Operations, name: str) -> np.ndarray:
    """The cell's vectors, averaged over the operations to take out the rounding."""
    rotations = operations[0]
    if len(rotations) > _MOST_OPERATIONS:
        raise RefusalError(f"it has more than {_MOST_OPERATIONS:,} symmetry operations")
    vectors = vectors_of(cell)
    metric = vectors @ vectors.T
    mean = (rotations.transpose(0, 2, 1) @ metric @ rotations).mean(axis=0)
    if (np.abs(mean - metric) > _METRIC_TOLERANCE * np.outer(cell[:3], cell[:3])).any():
        raise RefusalError(f"its cell does not have the symmetry of {name}")
    return np.linalg.cholesky(mean)


def _group_of(operations: Operations, vectors: np.ndarray) -> int:
    rotations, translations = operations
    found: Any = None
    if _is_closed(operations):
        with suppress(spglib.SpglibError), warnings.catch_warnings(action="ignore"):
            whole: Any = np.rint(rotations).astype(np.intc)
            found = spglib.get_spacegroup_type_from_symmetry(whole, translations, vectors)
    if found is None:
        raise RefusalError("its operations are not all those of a space group")
    return found.number


def _is_closed(operations: Operations) -> bool:
    """Whether each product of two operations is among them, as one point's images tell."""
    rotations, translations = operations
    grid = 24 * 997  # translations are in 24ths, and no rotation of a lattice fixes the point
    steps = np.rint(translations * grid).astype(np.int64)
    whole = np.rint(rotations).astype(np.int64)
    images = (whole @ np.array([101, 1733, 7919]) + steps) % grid
    products = (images @ whole.transpose(0, 2, 1) + steps[:, None]) % grid
    places = grid ** np.arange(3)
    return bool(np.isin(products @ places, images @ places).all())
