"""What a CIF states, block by block, through gemmi. Nothing is checked against anything here."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import gemmi
import numpy as np
from gemmi import cif

from mlattice.chemistry.elements import NUMBER
from mlattice.chemistry.formula import parse
from mlattice.errors import RefusalError
from mlattice.model.features import LAST_ELEMENT
from mlattice_train.structures.crystal import Contents

_BLOCK_START = re.compile(r"^(?=[ \t]*data_\S*[ \t]*(?:#.*)?$)", re.MULTILINE | re.IGNORECASE)
_DOTTED_TAG = re.compile(r"^([ \t]*_\w+)\.", re.MULTILINE)  # _cell.length_a
_CELL_TAGS = (
    *(f"_cell_length_{edge}" for edge in "abc"),
    *(f"_cell_angle_{angle}" for angle in ("alpha", "beta", "gamma")),
)
_EXPERIMENT_TAGS = ("_refine", "_diffrn", "_journal", "_pd_")
# Labels that stand for an atom with its hydrogen, and not for their first two letters.
_MOLECULES = [
    (re.compile(r"(?i:wat|h2o|oh2(?![0-9])$|ow)"), 8, 2),
    (re.compile(r"O-?H"), 8, 1),
    (re.compile(r"(?i:nh4)"), 7, 4),
]


class Atoms(NamedTuple):
    """The listed sites."""

    points: np.ndarray
    numbers: np.ndarray
    occupancies: np.ndarray
    hydrogens: np.ndarray
    """How many a label such as OH implies."""
    is_cartesian: bool


class Statement(NamedTuple):
    """One data block. A number that it lacks is NaN."""

    cell: list[float]
    operations: list[str]
    hall: str
    symbol: str
    number: str
    formula: Contents
    z: float
    atoms: Atoms
    is_refined: bool
    """Whether it tells of an experiment or a paper."""


def blocks_of(text: str) -> Iterator[cif.Block | str]:
    """Each block that has a cell or atoms or, if its syntax is broken, the reason."""
    text = _DOTTED_TAG.sub(r"\1_", text.encode("ascii", "replace").decode())
    try:
        blocks: list[cif.Block | str] = list(cif.read_string(text, check_level=0))
    except ValueError, RuntimeError:
        blocks = list(_blocks_apart(text))
    for block in blocks:
        if isinstance(block, str) or _values(block, _CELL_TAGS[0], "_atom_site_fract_x"):
            yield block


def _blocks_apart(text: str) -> Iterator[cif.Block | str]:
    line = 0
    for piece in _BLOCK_START.split(text):
        if re.search("_cell_length|_atom_site", piece, re.IGNORECASE):
            try:
                named = piece if _BLOCK_START.match(piece) else f"data_unnamed {piece}"
                yield from cif.read_string(named, check_level=0)
            except (ValueError, RuntimeError) as error:
                found = re.match(r"\w+:([0-9]+)\S* (.*)", str(error))
                yield (
                    f"its syntax is broken at line {line + int(found[1])}: {found[2]}"
                    if found
                    else f"its syntax is broken: {error}"
                )
        line += piece.count("\n")


def _values(block: cif.Block, *tags: str) -> list[str]:
    """The values of the first of `tags` that has any. Each ? or . is empty."""
    for tag in tags:
        if any(values := [cif.as_string(value).strip() for value in block.find_values(tag)]):
            return values
    return []


def _value(block: cif.Block, *tags: str) -> str:
    return next(iter(_values(block, *tags)), "")


def _number(text: str, name: str, default: float = math.nan) -> float:
    if not text:
        return default
    if not math.isfinite(value := cif.as_number(text)):
        raise RefusalError(f"{name} is not a number: {text[:40]!r}")
    return value


def statement_of(block: cif.Block) -> Statement:
    """The block's cell, symmetry, formula and atoms."""
    try:
        stated = parse(_value(block, "_chemical_formula_sum"))
        formula = dict(zip(stated.numbers, stated.counts, strict=True))
    except RefusalError:
        formula = {}
    items: list[Any] = list(block)
    tags = [(item.pair or item.loop.tags)[0] for item in items if item.pair or item.loop]
    return Statement(
        cell=[_number(_value(block, tag), tag) for tag in _CELL_TAGS],
        operations=_values(block, "_space_group_symop_operation_xyz", "_symmetry_equiv_pos_as_xyz"),
        hall=_value(block, "_space_group_name_Hall", "_symmetry_space_group_name_Hall"),
        symbol=_value(
            block,
            "_space_group_name_H-M_alt",
            "_symmetry_space_group_name_H-M",
            "_space_group_name_H-M_full",
        ),
        number=_value(block, "_space_group_IT_number", "_symmetry_Int_Tables_number"),
        formula=formula,
        z=cif.as_number(_value(block, "_cell_formula_units_Z")),
        atoms=_atoms(block, formula),
        is_refined=any(tag.lower().startswith(_EXPERIMENT_TAGS) for tag in tags),
    )


def _atoms(block: cif.Block, formula: Contents) -> Atoms:
    is_cartesian = not _values(block, "_atom_site_fract_x")
    axes = [f"{'Cartn' if is_cartesian else 'fract'}_{axis}" for axis in "xyz"]
    table = block.find("_atom_site_", [*axes, "?label", "?type_symbol", "?occupancy", "?calc_flag"])
    rows = [[row.str(i).strip() if row.has(i) else "" for i in range(7)] for row in table]
    has_lower_case = any(re.match("[A-Z][a-z]", row[4] or row[3]) for row in rows)
    sites = []
    for *point, label, symbol, occupancy, flag in rows:
        amount = _number(occupancy, f"the occupancy of {label}", 1.0)
        # Programs list atoms that were not found with no position, or as dummies.
        if all(point) and amount > 0 and flag.lower() != "dum":
            number, hydrogens = _element(symbol or label, formula, has_lower_case=has_lower_case)
            sites.append(
                [
                    *(_number(x, f"the position of {label}") for x in point),
                    number,
                    amount,
                    hydrogens,
                ]
            )
    if not sites:
        raise RefusalError("it has no atom sites")
    values = np.array(sites)
    return Atoms(values[:, :3], values[:, 3].astype(int), values[:, 4], values[:, 5], is_cartesian)


def _element(label: str, formula: Contents, *, has_lower_case: bool) -> tuple[int, int]:
    """The atomic number that a label starts with, and the hydrogens that it implies.

    OS1 is oxygen or osmium. The formula decides, or else whether other labels are like Mg1.
    """
    for pattern, number, hydrogens in _MOLECULES:
        if pattern.match(label):
            return number, hydrogens
    symbols = [label[:2].title(), label[:1].upper()]
    if label[:2].isupper() and has_lower_case:
        symbols.reverse()
    numbers = [NUMBER[s] for s in symbols if s != "T" and NUMBER.get(s, math.inf) <= LAST_ELEMENT]
    if not numbers:
        raise RefusalError(f"the site {label[:40]!r} names no element")
    if re.match(r"[A-Z][a-z]", label) and symbols[1] not in "OH":  # Sc is never a kind of S
        return numbers[0], 0
    return next((number for number in numbers if number in formula), numbers[0]), 0


def parse_operations(triplets: list[str]) -> list[gemmi.Op]:
    """Each distinct operation."""
    try:
        parsed = [gemmi.Op(triplet).wrap() for triplet in triplets]
    except (RuntimeError, ValueError) as error:
        raise RefusalError(f"a symmetry operation cannot be read ({error})") from None
    return list({operation.triplet(): operation for operation in parsed}.values())
