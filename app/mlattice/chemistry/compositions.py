"""A pymatgen `Composition` as a formula. Its counts are exact, so no guess about text applies."""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any, TypeGuard

from mlattice.chemistry.elements import NUMBER
from mlattice.chemistry.formula import Formula, from_counts, write_symbols
from mlattice.errors import RefusalError

if TYPE_CHECKING:
    from pymatgen.core import Composition


def is_composition(value: object) -> TypeGuard[Composition]:
    """Whether `value` is one. Whoever holds one has imported pymatgen, so this never does."""
    module = sys.modules.get("pymatgen.core.composition")
    return module is not None and isinstance(value, getattr(module, "Composition", ()))


def text_of(composition: Composition) -> str:
    """The composition as it would be typed, such as LiFePO4."""
    counts = _counts(composition)
    return write_symbols(counts, counts.values())


def from_composition(composition: Composition) -> Formula:
    """The composition's formula, or its refusal."""
    counts = _counts(composition)
    for symbol, count in counts.items():
        if symbol not in NUMBER:
            raise RefusalError(f"'{symbol}' is not an element: replace the dummy species.")
        if count < 0:
            raise RefusalError(f"The count of {symbol} is negative.")
    return from_counts(counts, [])


def _counts(composition: Any) -> dict[str, float]:
    """By symbol, whatever the oxidation states."""
    counts: dict[str, float] = defaultdict(float)
    for species, count in composition.items():
        # An element's name tells deuterium from hydrogen, where its symbol does not.
        counts[getattr(species, "name", species.symbol)] += float(count)
    return counts
