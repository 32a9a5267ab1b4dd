"""How training tells its user of progress and of input that it leaves out."""

from collections.abc import Callable

type Report = Callable[[str], None]


def place_of(source: str, line: int) -> str:
    """Where a cell was read. One from a structure file has the line 0."""
    return f"{source}, line {line}" if line else source
