"""What was predicted, as the dictionaries that `mlattice.schemas` describes."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.cell import without_setting
from mlattice.crystal.space_groups import space_group
from mlattice.crystal.systems import SYSTEM_NAMES, SYSTEM_OF_GROUP
from mlattice.errors import RefusalError
from mlattice.limits import MAX_FORMULA_LENGTH
from mlattice.model import calibration
from mlattice.model.model import FEW_CELLS, TARGETS, Model
from mlattice.prediction.cells import Cell
from mlattice.prediction.query import Query, formula_text
from mlattice.prediction.solution import Solutions
from mlattice.prediction.structures import FoundStructure
from mlattice.schemas import Candidate, Failure, Prediction, Structure, StructuresReply
from mlattice.structures.formats import to_cif

if TYPE_CHECKING:
    import pymatgen.core

_GRAMS_PER_CM3 = 1.66053906892  # one atomic mass unit per Å³


def top_level(query: Query, cell: Cell) -> list[float]:
    """a … gamma and the volume. With only the system given, no setting fixes the axes."""
    if query.system is None or query.group:
        return cell.parameters
    return without_setting(cell.parameters, query.system)


def interval_case(query: Query, cell: Cell) -> tuple[int, int, int]:
    """The class, basis and crystal system that choose the widths of the cell's intervals."""
    if not query.measured:
        kind = calibration.COMPUTED
    elif query.known:
        kind = calibration.MEASURED_KNOWN
    else:
        kind = calibration.MEASURED_NEW if query.is_whole else calibration.MEASURED_FRACTIONAL
    if query.group:
        basis = calibration.GROUP_GIVEN
    else:
        basis = calibration.INFERRED if query.is_open else calibration.SYSTEM_GIVEN
    return kind, basis, SYSTEM_OF_GROUP[cell.group]


def write_replies(queries: Sequence[Query], solutions: Solutions, model: Model) -> list[Prediction]:
    """The answer to each of `queries`."""
    firsts = [(query, cells[0]) for query, cells in zip(queries, solutions.cells, strict=True)]
    tops = [top_level(*first) for first in firsts]
    bounds = model.calibration.intervals(
        np.array(tops),
        solutions.spreads,
        np.array([interval_case(*first) for first in firsts]),
        np.array([query.request.confidence for query in queries]),
    )
    rows = zip(queries, solutions.cells, solutions.chances, tops, bounds.tolist(), strict=True)
    return [_write_reply(*row, model) for row in rows]


def _number(value: float) -> float:
    """A whole number as an int, and any other to six decimals."""
    return round(value, 6) if abs(value - round(value)) > 1e-6 else round(value)


def _write_reply(
    query: Query, cells: list[Cell], chance: float, top: list[float], bounds: Any, model: Model
) -> Prediction:
    formula, cell = query.formula, cells[0]
    a, b, c, alpha, beta, gamma, volume = top
    n_atoms = formula.n_atoms * cell.z
    if query.is_open:
        kind = calibration.INFERENCE
        chance = round(model.calibration.probability(chance, query.measured, kind, query.mode), 4)
    return {
        "formula": query.request.formula,
        "cell_formula": formula.times(cell.z),
        "z": query.z or _number(cell.z),
        "n_atoms": _number(n_atoms),
        "crystal_system": SYSTEM_NAMES[SYSTEM_OF_GROUP[cell.group]],
        "space_group": query.group or None,
        "predicted_space_group": cell.group,
        "predicted_space_group_symbol": space_group(cell.group).symbol,
        "target": TARGETS[query.measured],
        "ordered": cell.is_ordered,
        "known": query.known,
        "inferred": ["crystal_system"] * (query.system is None) + ["z"] * (query.z is None),
        "probability": chance,
        "a": a,
        "b": b,
        "c": c,
        "alpha": alpha,
        "beta": beta,
        "gamma": gamma,
        "volume": volume,
        "volume_per_atom": volume / n_atoms,
        "density": formula.mass * cell.z * _GRAMS_PER_CM3 / volume,
        "intervals": {
            "a": bounds[0],
            "b": bounds[1],
            "c": bounds[2],
            "alpha": bounds[3],
            "beta": bounds[4],
            "gamma": bounds[5],
            "volume": bounds[6],
        },
        "candidates": _write_candidates(query, cells, model) if query.wanted else [],
        "warnings": query.warnings + _doubts(query, n_atoms, model),
        "model_version": model.manifest["version"],
    }


def write_failure(request: object, refusal: RefusalError) -> Failure:
    """What stands in a batch's results for a request that was refused."""
    text = formula_text(request)
    return {"formula": text and text[:MAX_FORMULA_LENGTH], "error": str(refusal)}


def _probabilities(
    query: Query, cells: list[Cell], kinds: Iterable[int], model: Model
) -> list[float]:
    """Calibrated chances that sum to at most 1, of which none passes the first."""
    chances = [
        model.calibration.probability(cell.chance, query.measured, kind, query.mode)
        for cell, kind in zip(cells, kinds, strict=False)
    ]
    chances = [min(chance, chances[0]) for chance in chances]
    total = max(1.0, sum(chances) + 1e-6 * len(cells))
    return [int(chance / total * 1e6) / 1e6 or 1e-6 for chance in chances]


def _write_candidates(query: Query, cells: list[Cell], model: Model) -> list[Candidate]:
    ranked = [cells[0], *sorted(cells[1:], key=lambda cell: -cell.chance)]
    kinds = chain([calibration.FIRST_CANDIDATE], repeat(calibration.LATER_CANDIDATE))
    chances = _probabilities(query, ranked, kinds, model)
    return [_write_cell(query, *pair) for pair in zip(ranked, chances, strict=True)]


def _write_cell(query: Query, cell: Cell, probability: float) -> Candidate:
    group = space_group(cell.group)
    a, b, c, alpha, beta, gamma, volume = cell.parameters
    return {
        "probability": probability,
        "space_group": group.number,
        "space_group_symbol": group.symbol,
        "bravais_lattice": group.bravais_lattice,
        "crystal_system": SYSTEM_NAMES[SYSTEM_OF_GROUP[group.number]],
        "z": _number(cell.z),
        "cell_formula": query.formula.times(cell.z),
        "ordered": cell.is_ordered,
        "a": a,
        "b": b,
        "c": c,
        "alpha": alpha,
        "beta": beta,
        "gamma": gamma,
        "volume": volume,
    }


def calibrate_structures(
    query: Query, found: list[FoundStructure], model: Model
) -> list[FoundStructure]:
    """`found`, with true probabilities in place of raw chances."""
    chances = _probabilities(
        query, [one.cell for one in found], repeat(calibration.STRUCTURE), model
    )
    return [
        one._replace(cell=one.cell._replace(chance=chance))
        for one, chance in zip(found, chances, strict=True)
    ]


def write_structures(query: Query, found: list[FoundStructure], model: Model) -> StructuresReply:
    """The answer to a query for structures."""
    structures: list[Structure] = [
        {**_write_cell(query, cell, cell.chance), "sites": crystal.sites, "cif": to_cif(crystal)}
        for cell, crystal, _ in found
    ]
    warnings = query.warnings + _doubts(query, 0, model)
    if not found:
        cause = (
            "No structure type that the model knows fits this request"
            if len(model.types)
            else "This model has no structures, since it was fitted on tables without sites"
        )
        warnings.append(f"{cause}. Start from the candidate cells of a prediction with top_k.")
    return {
        "formula": query.request.formula,
        "target": TARGETS[query.measured],
        "known": query.known,
        "structures": structures,
        "warnings": warnings,
        "model_version": model.manifest["version"],
    }


def to_pymatgen(found: FoundStructure) -> pymatgen.core.Structure:
    """The structure, with its `probability` and `space_group` among its properties."""
    structure = found.crystal.to_pymatgen()
    structure.properties = {"probability": found.cell.chance, "space_group": found.cell.group}
    return structure


def _doubts(query: Query, n_atoms: float, model: Model) -> list[str]:
    """A sentence for each way in which the request lies outside the training data."""
    doubts = []
    largest = model.manifest["training"]["largest_cell_atoms"]
    if n_atoms > largest:
        doubts.append(
            f"The cell holds {n_atoms:,.0f} atoms, and the largest in the training data "
            f"{largest:,}: its shape is a guess."
        )
    if scarce := model.scarce_elements.intersection(query.formula.numbers):
        doubts.append(
            f"Fewer than {FEW_CELLS} training cells hold "
            f"{', '.join(SYMBOL[number] for number in sorted(scarce))}: "
            "the intervals may be too narrow."
        )
    if query.group and query.group not in model.known_groups:
        doubts.append(
            f"No training cell has space group {query.group}: "
            "the shape comes from other groups of its crystal system."
        )
    return doubts
