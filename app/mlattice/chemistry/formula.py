"""A formula, parsed: which elements, and how many atoms of each."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pymatgen.core import Composition

from mlattice.chemistry.elements import ISOTOPES, MASS, NUMBER, SYMBOL, WRITING_ORDER
from mlattice.chemistry.notation import normalize
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS, MAX_ELEMENTS, MAX_FORMULA_LENGTH

WHOLE_TOLERANCE = 1e-6
"""A count this close to a whole number is that number."""

# Most formulas are true symbols with whole counts and some lower case, and need no clean-up.
_PLAIN = re.compile(r"(?:[A-Z][a-z]?(?:[1-9][0-9]{0,4})?)+")
_SYMBOLS = re.compile(r"[A-Z][a-z]?")
_KNOWN_SYMBOLS = frozenset(NUMBER)
_ZERO_INSIDE_COUNT = re.compile(r"([A-Z][a-z]?[1-9])0([1-9])")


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
    is_plain = _PLAIN.fullmatch(text) and not text.isupper()
    if not (is_plain and _KNOWN_SYMBOLS.issuperset(_SYMBOLS.findall(text))):
        text = normalize(text, notes)
    elif match := _ZERO_INSIDE_COUNT.fullmatch(text):
        notes.append(f"{text} was read as one element. For the oxide, write {match[1]}O{match[2]}.")
    try:
        composition = Composition(text)
    except (ValueError, OverflowError):
        raise RefusalError(f"A count is too large or too small to read in {text}.") from None
    elements: Any = composition.items()
    return from_counts({element._name_: count for element, count in elements}, notes)


def from_counts(by_symbol: Mapping[str, float], notes: list[str]) -> Formula:
    """The formula with these counts of element symbols, and `notes` as its first warnings."""
    amounts: dict[int, float] = {}
    masses = []
    is_whole = True
    for symbol, count in by_symbol.items():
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


_NEVER_REDUCED = {parse(text)[:2] for text in Composition.special_formulas.values()}
