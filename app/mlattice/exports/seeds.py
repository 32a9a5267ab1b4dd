"""What a search should start from, for a request."""

import math
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, common_factor, parse, write_symbols
from mlattice.crystal import wyckoff
from mlattice.crystal.space_groups import space_group
from mlattice.crystal.systems import PARAMETERS
from mlattice.errors import RefusalError
from mlattice.exports.codes import Code, Seed
from mlattice.schemas import Prediction, PredictRequest
from mlattice.structures.contacts import radius_of

type Answer = Callable[[dict[str, Any]], Prediction]
"""Gives the reply to a request or raises `RefusalError`, from this process or from a service."""

_CLOSEST = 0.65
"""Of two covalent radii. Of 3,937 observed `train` cells, 2 have closer atoms; at 0.7, 34 do."""
_LATTICE_POINTS = {"P": 1, "C": 2, "I": 2, "R": 3, "F": 4}


def seed_for(code: Code, request: Mapping[str, Any], answer: Answer) -> Seed:
    """The seed that the fields of a `/predict` request mean for `code`."""
    reply = answer({**request, "top_k": 0})
    formula = parse(reply["formula"])
    is_free = request.get("crystal_system") is None and request.get("space_group") is None
    counts = _whole_counts(formula, reply, may_grow=is_free and "z" in reply["inferred"])
    warnings = list(reply["warnings"])
    if is_free and "z" not in reply["inferred"]:
        # This z counts the simulation cell. A phase with that conventional cell may be a rare one.
        reduced = _reduced(formula) if formula.is_whole else reply["formula"]
        reply = answer({**request, "formula": reduced, "z": "auto", "top_k": 0})

    group, cell = reply["space_group"], None
    if group:
        symbol = space_group(group).symbol
        points = _LATTICE_POINTS[space_group(group).bravais_lattice[1]]
        if not wyckoff.fits(group, list(counts.values()), 1):
            warnings.append(
                f"{reply['cell_formula']} has the group {symbol} only if elements share sites or "
                "sites are partly empty, which a search cannot build. The group is left out."
            )
            group = None
        elif code.is_primitive and points > 1:
            counts = {element: count // points for element, count in counts.items()}
            warnings.append(
                f"This code builds the primitive cell of {symbol}, so the atoms and the volume "
                f"are 1/{points} of the conventional cell, {reply['cell_formula']}."
            )
        else:
            fields: Mapping[str, Any] = reply
            cell = tuple(fields[name] for name in PARAMETERS)

    scale = sum(counts.values()) / reply["n_atoms"]
    low, high = reply["intervals"]["volume"]
    confidence = request.get("confidence", PredictRequest.model_fields["confidence"].default)
    radii = [radius_of({element: 1}) for element in counts]
    return Seed(
        name=write_symbols(counts, counts.values()),
        counts=counts,
        volume=reply["volume"] * scale,
        deviation=(high - low) * scale / 2 / NormalDist().inv_cdf((1 + confidence) / 2),
        separations=[[_CLOSEST * (one + other) for other in radii] for one in radii],
        group=group,
        cell=cell,
        warnings=warnings,
    )


def _whole_counts(formula: Formula, reply: Prediction, *, may_grow: bool) -> dict[str, int]:
    """The atoms of the reply's cell. An alloy's may grow to the next whole formula unit."""
    counts = [count * reply["z"] for count in formula.counts]
    if "." in reply["cell_formula"]:
        if not (may_grow and formula.is_whole):
            raise RefusalError(
                f"A search code needs whole atoms, and the cell is {reply['cell_formula']}: "
                "give a z that makes every count whole."
            )
        factor = common_factor(formula.counts)
        units = math.ceil(round(reply["z"] * factor, 3))
        counts = [count / factor * units for count in formula.counts]
    return {SYMBOL[n]: round(count) for n, count in zip(formula.numbers, counts, strict=True)}


def _reduced(formula: Formula) -> str:
    """With spaces and every count, so that it cannot read as a word or a slip of the keyboard."""
    factor = common_factor(formula.counts)
    pairs = zip(formula.numbers, formula.counts, strict=True)
    return " ".join(f"{SYMBOL[number]}{round(count / factor)}" for number, count in pairs)
