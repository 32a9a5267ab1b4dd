"""The header is the first row that names a formula column. This finds it, and our columns in it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any
from unicodedata import normalize

from mlattice.chemistry.formula import parse
from mlattice.errors import MlatticeError, RefusalError
from mlattice.tables.table import Row, Table, filled, is_blank

HEADER_WITHIN = 100  # lines
_LONGEST_NAME = 200

# Patterns over `column_key`, for a table that lacks the name itself.
_OTHER_NAMES = {
    "space_group": (
        "(symmetry)?(spacegroup|spacegrp|spgroup|spgr|spg|sg)(it|int|intl|name)?"
        "(number|num|no|nr|id|symbol|hm|hmalt|hmsymbol)?"
        "|symmetry(number|symbol|inttablesnumber)|(hm|hermannmauguin)(symbol)?|itnumber"
    ),
    "crystal_system": "(symmetry|spacegroup)?(crystal|cryst|xtal)sys(tem)?",
    "z": "(cell)?formulaunits(z|percell)?|zvalue",
}


def column_key(name: Any) -> str:
    """A header without its case, spacing and bracketed unit: 'A (Å)' and 'a' are one column."""
    text = normalize("NFKC", str(name)[:_LONGEST_NAME]).strip().lower()
    text = re.sub("^z['′’]", "zprime", text)  # Z′ counts the asymmetric unit, not the cell
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", text)


def _spelling(name: str) -> str:
    """A header without its case and spacing alone."""
    return re.sub(r"[\s_-]", "", name[:_LONGEST_NAME]).lower()


def _places(title: str, cells: list[Any]) -> list[int]:
    """Where `title` stands. Of 'Space group' and 'Space group #', the closer spelling counts."""
    names = [(place, cell) for place, cell in enumerate(cells) if isinstance(cell, str) and cell]
    for simplified in (_spelling, column_key):
        wanted = simplified(title)
        if wanted and (found := [place for place, name in names if simplified(name) == wanted]):
            return found
    return []


@dataclass(frozen=True)
class Wanted:
    """The columns that a command looks for in the file `name`. A header has one of `keys`."""

    name: str
    keys: Collection[str]
    optional: Collection[str]
    chosen: Mapping[str, str]
    or_list: bool

    def __post_init__(self) -> None:
        """Refuse a choice of a column that the command does not read."""
        known = [*self.keys, *self.optional]
        if unknown := [name for name in self.chosen if name not in known]:
            raise MlatticeError(
                f"--column cannot set {unknown[0]!r}: the names are {', '.join(known)}."
            )

    def is_header(self, cells: list[Any]) -> bool:
        """Whether a row names a key column."""
        return any(_places(self.chosen.get(key, key), cells) for key in self.keys)

    def header_in(self, head: Iterable[Row]) -> Row | None:
        """The header among a file's first rows.

        A title such as "Formula" is not it: a wider header follows, with no formula between them.
        """
        header: Row | None = None
        for line, cells in head:
            if self.is_header(cells):
                if header is None or len(filled(cells)) > len(filled(header[1])):
                    header = line, cells
            elif header and any(map(_is_formula, filled(cells))):
                break
        return header

    def columns(self, header: list[str]) -> dict[str, int]:
        """The position of each wanted column in `header`."""
        columns: dict[str, int] = {}
        for name in dict.fromkeys([*self.chosen, *self.keys, *self.optional]):
            title = self.chosen.get(name, name)
            is_exact = name in self.chosen and header.count(title) == 1
            found = [header.index(title)] if is_exact else _places(title, header)
            if not found and name in _OTHER_NAMES and name not in self.chosen:
                keys = enumerate(map(column_key, header))
                found = [place for place, key in keys if re.fullmatch(_OTHER_NAMES[name], key)]
            found = [place for place in found if title and place not in columns.values()]
            if len(found) > 1:
                first, second = (header[place] for place in found[:2])
                fix = "rename one" if first == second else f"choose with --column '{name}={first}'"
                raise MlatticeError(
                    f"{self.name} has two '{name}' columns, {first!r} and {second!r}: {fix}."
                )
            if found:
                columns[name] = found[0]
            elif self.chosen.get(name):
                raise MlatticeError(
                    f"{self.name} has no column {title!r} to read as {name}. "
                    f"It has: {_shown(header)}."
                )
        return columns

    def table(self, rows: Iterator[Row]) -> Table:
        """The rows below the header or, where that is allowed, a list that has none."""
        head = list(islice(rows, HEADER_WITHIN))
        found = self.header_in(head)
        if not found:
            return self._list(head, rows)
        line, cells = found
        header = ["" if cell is None else str(cell) for cell in cells]
        below = chain((row for row in head if row[0] > line), rows)
        table = Table(header, self.columns(header), below, origin=[f"header on line {line}"])
        table.rows = self._under_one_header(table, below, line)
        return table

    def no_header(self, cells: list[Any]) -> MlatticeError:
        """The error for a table that starts with `cells` and has no key column."""
        key = next(iter(self.keys))
        return MlatticeError(
            f"{self.name} has no '{self.chosen.get(key, key)}' column: add a header that names "
            f"one, or choose it with --column {key}=HEADER. The table starts: {_shown(cells)}."
        )

    def _list(self, head: list[Row], rest: Iterator[Row]) -> Table:
        rows = ((line, filled(cells)) for line, cells in chain(head, rest))
        first = list(islice((row for row in rows if row[1]), HEADER_WITHIN))
        if not first:
            raise MlatticeError(f"{self.name} is empty.")
        wide = [cells for _, cells in first if len(cells) > 1]
        if not self.or_list or any(self.chosen.values()) or 2 * len(wide) >= len(first):
            raise self.no_header(wide[0] if wide else first[0][1])
        key = next(iter(self.keys))
        return Table([key], {key: 0}, chain(first, rows), origin=["a list with no header"])

    def _under_one_header(self, table: Table, rows: Iterator[Row], start: int) -> Iterator[Row]:
        """Skip the header where joined files repeat it, and stop at one with other columns."""
        places = [table.columns[key] for key in self.keys if key in table.columns]
        titles = {table.header[place].strip().lower() for place in places}
        own = _keys(table.header)
        names = {*own, *map(column_key, self.optional)} - {""}
        for line, cells in rows:
            if found := [i for i, cell in enumerate(cells) if str(cell).strip().lower() in titles]:
                keys = _keys(cells)
                if keys == own:
                    continue
                is_header = not set(found).isdisjoint(places) or len(names.intersection(keys)) > 1
                if is_header and len(own) > 1:  # under one column, wider rows are each refused
                    raise MlatticeError(
                        f"{self.name}, line {line}, is a second header, with other columns than "
                        f"line {start}: keep one table in a file, and one header above it."
                    )
            yield line, cells


def _is_formula(cell: Any) -> bool:
    try:
        return bool(parse(str(cell)))
    except RefusalError:
        return False


def _keys(cells: list[Any]) -> list[str]:
    keys = ["" if is_blank(cell) else column_key(cell) for cell in cells]
    while keys and not keys[-1]:
        keys.pop()
    return keys


def _shown(cells: list[Any]) -> str:
    return ", ".join(repr(str(cell)[:40]) for cell in filled(cells)[:30])
