"""The columns that `screen` reads as a request, and those that it adds from the reply."""

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from mlattice.crystal.systems import MEASURES, PARAMETERS
from mlattice.tables.header import column_key
from mlattice.tables.reading import is_missing

type Reply = Mapping[str, Any]


class Added(NamedTuple):
    """A column that follows the user's."""

    name: str
    kind: type
    value: Callable[[Reply], Any]


def _field(name: str, kind: type) -> Added:
    return Added(name, kind, itemgetter(name))


def _rounded(name: str) -> Added:
    return Added(name, float, lambda reply: round(reply[name], 4))


def _bound(name: str, end: int) -> Added:
    return Added(f"{name}_{('low', 'high')[end]}", float, lambda r: r["intervals"][name][end])


ADDED = (
    _field("cell_formula", str),
    _field("z", float),
    _field("crystal_system", str),
    _field("probability", float),
    *(_field(name, float) for name in PARAMETERS),
    *map(_rounded, ("volume", "volume_per_atom", "density")),
    *(_bound(name, end) for name in MEASURES for end in (0, 1)),
    Added("inferred", str, lambda reply: " ".join(reply["inferred"])),
    _field("predicted_space_group", int),
    _field("predicted_space_group_symbol", str),
    _field("ordered", bool),
    _field("known", bool),
    _field("target", str),
    _field("model_version", str),
    Added("warnings", str, lambda reply: " ".join(reply["warnings"]) or None),
    Added("error", str, lambda _: None),  # stays last: it is all that a refused row has
)
_VALUES = [column.value for column in ADDED]


def output_header(header: list[str]) -> list[str]:
    """The user's header, then ours. An added column gives way to a user's of the same name."""
    taken = set(map(column_key, header))
    names = list(header)
    for name, _, _ in ADDED:
        while column_key(name) in taken:
            name = f"predicted_{name}"
        names.append(name)
    return names


def request_of(cells: list[Any], columns: Mapping[str, int]) -> dict[str, Any]:
    """The request that a row makes."""
    request = {"formula": ""}
    for name, place in columns.items():
        cell = cells[place]
        if name != "formula":
            if not is_missing(cell):
                request[name] = str(cell).replace(",", ".")
        elif cell is not None and not (isinstance(cell, float) and math.isnan(cell)):
            request[name] = str(cell)
    return request


def output_row(cells: list[Any], width: int, reply: Reply) -> list[Any]:
    """A row's first `width` cells, then the reply or the reason for having none."""
    error = reply.get("error")
    if len(cells) > width:
        error = (
            "The row has more cells than the header: name each column, and quote any text that "
            "holds the separator or a decimal comma. The extra cells are: "
            + ", ".join(map(str, cells[width:]))
        )
    if error:
        return [*cells[:width], *[None] * (len(ADDED) - 1), error]
    return cells + [value(reply) for value in _VALUES]
