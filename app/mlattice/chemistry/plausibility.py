"""Rules of thumb that tell a formula from a slip. They judge doubtful text, never a compound."""

from collections.abc import Iterable, Mapping

from mlattice.chemistry.elements import METALLOIDS, NONMETALS, NUMBER, OXIDATION_STATES

_ROUNDING = 0.05
"""The charge that rounded counts may leave over."""


def is_in_written_order(symbols: Iterable[str]) -> bool:
    """Whether metals come before metalloids, and those before nonmetals. Hydrogen goes anywhere."""
    ranks = [
        2 if symbol in NONMETALS else int(symbol in METALLOIDS)
        for symbol in symbols
        if NUMBER[symbol] != 1
    ]
    return ranks == sorted(ranks)


def is_anion(counts: Mapping[str, float]) -> bool:
    """Whether the group is negative even in its highest oxidation states, as PO4 and TiO3 are."""
    return _charge(counts, -1) < -_ROUNDING


def can_be_neutral(counts: Mapping[str, float]) -> bool:
    """Whether some mixture of known oxidation states leaves no charge."""
    return _charge(counts, 0) <= _ROUNDING and not is_anion(counts)


def has_enough_oxygen(counts: Mapping[str, float]) -> bool:
    """Whether the oxygen balances every other atom, each in its lowest state in an oxide."""
    lowest = sum(count * _lowest_in_oxides(symbol) for symbol, count in counts.items())
    return "O" in counts and lowest <= _ROUNDING


def _charge(counts: Mapping[str, float], state: int) -> float:
    return sum(count * OXIDATION_STATES[symbol][state] for symbol, count in counts.items())


def _lowest_in_oxides(symbol: str) -> int:
    """Beside oxygen, only a nonmetal is ever negative."""
    states = OXIDATION_STATES[symbol]
    return states[0] if symbol in NONMETALS else min((s for s in states if s > 0), default=0)
