"""What was predicted, as the dictionaries that `mlattice.schemas` describes."""

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.space_groups import space_group
from mlattice.crystal.systems import SYSTEM_NAMES, SYSTEM_OF_GROUP
from mlattice.errors import RefusalError
from mlattice.limits import MAX_FORMULA_LENGTH
from mlattice.model.model import FEW_CELLS, Model
from mlattice.prediction.candidates import CandidateCell
from mlattice.prediction.estimate import Estimate
from mlattice.prediction.query import Query, formula_text
from mlattice.prediction.symmetry import Symmetry
from mlattice.schemas import Candidate, Failure, Prediction

_GRAMS_PER_CM3 = 1.66053906892  # one atomic mass unit per Å³


def write_reply(
    query: Query,
    symmetry: Symmetry,
    estimate: Estimate,
    candidates: list[CandidateCell],
    model: Model,
) -> Prediction:
    """The answer to `query`."""
    formula, z, bounds = query.formula, symmetry.z, estimate.bounds
    a, b, c, alpha, beta, gamma, volume = estimate.cell
    n_atoms = formula.n_atoms * z
    return {
        "formula": query.request.formula,
        "cell_formula": formula.times(z),
        "z": z,
        "n_atoms": round(n_atoms, 6) if n_atoms % 1 else int(n_atoms),
        "crystal_system": SYSTEM_NAMES[symmetry.system],
        "space_group": query.group or None,
        "inferred": ["crystal_system"] * (query.system is None) + ["z"] * (query.z is None),
        "probability": symmetry.probability,
        "a": a,
        "b": b,
        "c": c,
        "alpha": alpha,
        "beta": beta,
        "gamma": gamma,
        "volume": volume,
        "volume_per_atom": volume / n_atoms,
        "density": formula.mass * z * _GRAMS_PER_CM3 / volume,
        "intervals": {
            "a": bounds[0],
            "b": bounds[1],
            "c": bounds[2],
            "alpha": bounds[3],
            "beta": bounds[4],
            "gamma": bounds[5],
            "volume": bounds[6],
        },
        "candidates": [_write_candidate(query, candidate) for candidate in candidates],
        "warnings": query.warnings + _doubts(query, n_atoms, candidates, model),
        "model_version": model.manifest["version"],
    }


def write_failure(request: object, refusal: RefusalError) -> Failure:
    """What stands in a batch's results for a request that was refused."""
    text = formula_text(request)
    return {"formula": text and text[:MAX_FORMULA_LENGTH], "error": str(refusal)}


def _write_candidate(query: Query, candidate: CandidateCell) -> Candidate:
    group = space_group(candidate.group)
    a, b, c, alpha, beta, gamma, volume = candidate.cell
    return {
        # Rounded down, so that the sum stays within 1.
        "probability": int(candidate.probability * 1e6) / 1e6 or 1e-6,
        "space_group": group.number,
        "space_group_symbol": group.symbol,
        "bravais_lattice": group.bravais_lattice,
        "crystal_system": SYSTEM_NAMES[SYSTEM_OF_GROUP[group.number]],
        "z": candidate.z,
        "cell_formula": query.formula.times(candidate.z),
        "a": a,
        "b": b,
        "c": c,
        "alpha": alpha,
        "beta": beta,
        "gamma": gamma,
        "volume": volume,
    }


def _doubts(
    query: Query, n_atoms: float, candidates: list[CandidateCell], model: Model
) -> list[str]:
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
    if query.request.top_k and not candidates:
        doubts.append(
            "No space group that the model knows can hold these counts, so there are no "
            'candidates. Try another z, or "auto".'
        )
    return doubts
