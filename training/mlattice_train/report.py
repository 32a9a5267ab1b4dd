"""How training tells its user of progress and of input that it leaves out."""

from collections.abc import Callable

Report = Callable[[str], None]
