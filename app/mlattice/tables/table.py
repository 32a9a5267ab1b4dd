"""An open table, and what a user may say about how to read one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlattice.tables.decoding import Lines

type Row = tuple[int, list[Any]]
"""A line number and its cells."""


@dataclass(frozen=True)
class Choices:
    """What `--encoding`, `--sheet` and `--column` settle."""

    encoding: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's header for each of our names. An empty header leaves that column unread."""


@dataclass
class Table:
    """An open table. `rows` skips empty rows, and each is at least as long as `header`."""

    header: list[str]
    columns: dict[str, int]
    """The position of each wanted column that is there."""
    rows: Iterator[Row]
    types: dict[int, Any] = field(default_factory=dict)
    """The Arrow type at each position, if the file has them."""
    origin: list[str] = field(default_factory=list)
    """The file's name, then its sheet and its header's line, as phrases."""
    unread_sheets: list[str] = field(default_factory=list)
    """The workbook's other sheets that could have been read."""
    lines: Lines | None = None
    """A text file's. Their encoding is settled only when all have been read."""

    def describe(self) -> str:
        """What was read, for the user to check."""
        used = ", ".join(
            name if self.header[place] == name else f"{name} from {self.header[place]!r}"
            for name, place in self.columns.items()
        )
        encoding = f", as {self.lines.encoding}" if self.lines else ""
        text = f"Read {', '.join(self.origin)}{encoding}. Columns used: {used}."
        if self.unread_sheets:
            text += f" Sheets not read (see --sheet): {', '.join(map(repr, self.unread_sheets))}."
        return text


def is_blank(cell: Any) -> bool:
    """Whether a cell holds nothing."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled(cells: list[Any]) -> list[Any]:
    """The cells that hold something."""
    return [cell for cell in cells if not is_blank(cell)]
