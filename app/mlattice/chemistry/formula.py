"""A formula, parsed: which elements, and how many atoms of each."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mlattice.chemistry.counting import count_atoms
from mlattice.chemistry.elements import ISOTOPES, MASS, NUMBER, SYMBOL, WRITING_ORDER
from mlattice.chemistry.notation import DOTTED_ADDUCT, normalize
from mlattice.chemistry.zeros import check_counts
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS, MAX_ELEMENTS, MAX_FORMULA_LENGTH

WHOLE_TOLERANCE = 1e-6
"""A count this close to a whole number is that number."""

_PLAIN = re.compile(r"(?:[A-Z][a-z]?+(?:[1-9][0-9]*+|(?:0|[1-9][0-9]*+)\.[0-9]++)?)+")


class Formula(NamedTuple):
    """Elements in writing order, whatever order they came in."""

    numbers: tuple[int, ...]
    counts: tuple[float, ...]
    n_atoms: float
    mass: float
    """Of the formula as written, in atomic mass units."""
    is_whole: bool
    warnings: tuple[str, ...] = ()

    @property
    def is_cell(self) -> bool:
        """Whether, with no `z`, the formula stands for the whole cell's contents."""
        return self.is_whole and common_factor(self.counts) > 1 and self[:2] not in _NEVER_REDUCED

    def times(self, z: float) -> str:
        """The text of `z` formula units, such as Na4Cl4."""
        return write(self.numbers, [count * z for count in self.counts])


def common_factor(counts: Iterable[float]) -> int:
    """The greatest common divisor of the counts, each rounded."""
    return math.gcd(*map(round, counts)) or 1


def write(numbers: Iterable[int], counts: Iterable[float]) -> str:
    """Symbols and counts as text that `parse` reads back."""
    return write_symbols(map(SYMBOL.__getitem__, numbers), counts)


def write_symbols(symbols: Iterable[str], counts: Iterable[float]) -> str:
    """The same, from element symbols."""
    text = ""
    for symbol, count in zip(symbols, counts, strict=True):
        digits = f"{count:.6f}".rstrip("0").rstrip(".") if count % 1 else str(int(count))
        text += symbol if digits == "1" else symbol + digits
    return text


def parse(text: str) -> Formula:
    """Read a formula as people type it, or refuse it with the reason."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise RefusalError(
            f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH}."
        )
    notes: list[str] = []
    counts = _plain_counts(text)
    if counts is None:
        text = normalize(text, notes)
        counts = count_atoms(text)
    check_counts(text, counts, notes)
    return from_counts(counts, notes)


def _plain_counts(text: str) -> dict[str, float] | None:
    """The counts of a formula that `normalize` would leave as it is, as it does most."""
    if not _PLAIN.fullmatch(text) or text.isupper() or ("." in text and DOTTED_ADDUCT.search(text)):
        return None
    counts = count_atoms(text)
    return counts if counts.keys() <= NUMBER.keys() else None


def from_counts(by_symbol: Mapping[str, float], notes: list[str]) -> Formula:
    """The formula with these counts of element symbols, and `notes` as its first warnings."""
    amounts: dict[int, float] = {}
    masses = []
    is_whole = True
    for symbol, count in by_symbol.items():
        if not count:
            continue
        number = NUMBER[symbol]
        amounts[number] = amounts[number] + count if number in amounts else count
        masses.append(MASS[symbol] * count)
        if count % 1:
            is_whole = False
        if number == 1 and symbol in ISOTOPES:
            notes.append(
                f"{symbol} ({ISOTOPES[symbol]}) counts as hydrogen; the density uses its own mass."
            )
    if not sum(amounts.values()) <= MAX_ATOMS:
        raise RefusalError(f"The counts are too large: a cell holds at most {MAX_ATOMS:,} atoms.")
    if not is_whole:
        amounts = {number: tidy for number, count in amounts.items() if (tidy := _tidy(count))}
        is_whole = all(map(float.is_integer, amounts.values()))
    if not amounts:
        raise RefusalError("The formula has no atoms: every count is zero.")
    if len(amounts) > MAX_ELEMENTS:
        raise RefusalError(f"The formula has {len(amounts)} elements; the limit is {MAX_ELEMENTS}.")
    numbers = tuple(sorted(amounts, key=WRITING_ORDER.__getitem__))
    counts = tuple(map(amounts.__getitem__, numbers))
    return Formula(numbers, counts, sum(counts), math.fsum(masses), is_whole, tuple(notes))


def _tidy(count: float) -> float:
    """Drop the rounding noise of sums, which would depend on the order of the elements."""
    return float(round(count) if abs(count - round(count)) < WHOLE_TOLERANCE else round(count, 9))


_MOLECULES = ["H2", "N2", "O2", "F2", "Cl2", "H2O2", "Li2O2", "Na2O2", "K2O2", "Rb2O2", "Cs2O2"]
_NEVER_REDUCED = {from_counts(count_atoms(text), [])[:2] for text in _MOLECULES}
