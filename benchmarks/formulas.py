"""Seeded, distinct formulas, so that no cache can answer."""

import random
from collections.abc import Iterator
from typing import Any

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.systems import SYSTEM_NAMES

_LEFT_OUT = {1, 2, *range(6, 11), *range(16, 19), *range(34, 37), 43, *range(52, 55), 61}
_CATIONS = [symbol for number, symbol in SYMBOL.items() if number < 84 and number not in _LEFT_OUT]
_ANIONS = ["O"] * 6 + ["F", "S", "Se", "Te", "Cl", "Br", "N", "H"]
# Roughly as frequent as among computed structures, from triclinic to cubic.
_SYSTEM_WEIGHTS = (15, 23, 21, 11, 9, 7, 14)


def formulas(seed: int = 0) -> Iterator[str]:
    """Formulas of three to five elements, none twice. Most are hypothetical."""
    rng, seen = random.Random(seed), set()
    while True:
        cations = sorted(rng.sample(_CATIONS, rng.choice((2, 2, 3, 3, 4))))
        counts = [1] + [rng.choice((1, 1, 2, 2, 3, 4)) for _ in cations[1:]]
        rng.shuffle(counts)
        pairs = [*zip(cations, counts, strict=True), (rng.choice(_ANIONS), rng.randint(2, 12))]
        text = "".join(symbol + (str(n) if n > 1 else "") for symbol, n in pairs)
        if text not in seen:
            seen.add(text)
            yield text


def requests(kind: str, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Requests of one kind: given, formula, top5, group or solution."""
    rng = random.Random(seed)
    for formula in formulas(seed):
        system = rng.choices(SYSTEM_NAMES, _SYSTEM_WEIGHTS)[0]
        part = rng.randint(1, 99)
        kinds: dict[str, dict[str, Any]] = {
            "given": {"formula": formula, "crystal_system": system, "z": rng.choice((1, 2, 4))},
            "formula": {"formula": formula},
            "top5": {"formula": formula, "top_k": 5},
            "group": {
                "formula": formula,
                "space_group": rng.choice(("P21/c", "Pnma", 12, 166, 225)),
            },
            "solution": {"formula": f"Sr{part / 100}La{(100 - part) / 100}{formula}"},
        }
        yield kinds[kind]
