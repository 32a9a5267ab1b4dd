"""Counts the atoms of a clean formula: true symbols, plain numbers and matched brackets."""

import re

SYMBOL_PATTERN = re.compile(r"[A-Z][a-z]?")
_TERM = re.compile(r"([A-Z][a-z]?|[()\[\]{}])([0-9.]*)")


def count_atoms(text: str) -> dict[str, float]:
    """Each symbol's count, in the order of first mention."""
    counts: dict[str, float] = {}
    enclosing: list[dict[str, float]] = []
    for term, digits in _TERM.findall(text):
        count = float(digits) if digits else 1.0
        if term.isalpha():
            counts[term] = counts.get(term, 0.0) + count
        elif term in "([{":
            enclosing.append(counts)
            counts = {}
        else:
            inside, counts = counts, enclosing.pop()
            for symbol, each in inside.items():
                counts[symbol] = counts.get(symbol, 0.0) + each * count
    return counts
