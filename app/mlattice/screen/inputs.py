"""Opens a table whose rows are requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice

from mlattice.tables.header import column_key
from mlattice.tables.reading import is_missing, open_table
from mlattice.tables.table import Choices, Table

REQUEST_COLUMNS = ("crystal_system", "space_group", "z", "target")
"""The request's fields that a table may give beside `formula`."""
_TARGETS = ("measured", "dft")
_ROWS_JUDGED = 100


@contextmanager
def open_requests(source: str, choices: Choices, content: bytes | None = None) -> Iterator[Table]:
    """The table or list of formulas at `source`, or in `content`: see `open_table`."""
    by_name = replace(choices, columns={"target": "", **choices.columns})
    with open_table(
        source, ["formula"], REQUEST_COLUMNS, by_name, or_list=True, content=content
    ) as table:
        if "target" not in choices.columns:
            _find_target(table)
        yield table


def _find_target(table: Table) -> None:
    """Tables for machine learning have a `target` of their own, so the values must tell."""
    head = list(islice(table.rows, _ROWS_JUDGED))
    table.rows = chain(head, table.rows)
    for place, name in enumerate(table.header):
        if column_key(name) == "target" and place not in table.columns.values():
            values = [cells[place] for _, cells in head if not is_missing(cells[place])]
            if 2 * sum(str(value).strip().lower() in _TARGETS for value in values) >= len(values):
                table.columns["target"] = place
                return
