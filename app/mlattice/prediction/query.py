"""A request, with its formula and symmetry read and checked against the model."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from mlattice.chemistry.compositions import from_composition, is_composition, text_of
from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal.space_groups import parse_group, space_group
from mlattice.crystal.systems import SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.calibration import mode_of
from mlattice.model.model import Model
from mlattice.schemas import CrystalRequest, PredictRequest, explain, problems, validated

_FEWEST_ATOMS = 0.7  # one site, mostly full


@dataclass(slots=True)
class Query:
    """What is asked. `system` and `z` are None, and `group` is 0, where they are open.

    `z` counts the formula as written. `recognize` settles it, and fills in the last fields.
    """

    request: CrystalRequest
    formula: Formula
    measured: int
    system: int | None
    group: int
    z: int | None
    wanted: int
    """How many candidates or structures."""
    warnings: list[str]
    scale: float = 1.0
    """The reduced formula over the formula as written."""
    merging: float = 1.0
    """The merged reading over the reduced formula: see `model.readings`."""
    z_step: int = 1
    """The cell holds a multiple of this many reduced formulas."""
    is_whole: bool = True
    """Whether the reduced formula's counts are."""
    is_percent: bool = False
    known: bool = False

    @property
    def is_open(self) -> bool:
        """Whether the crystal system or z is left to infer."""
        return self.system is None or self.z is None

    @property
    def mode(self) -> int:
        """Which kind of request this is, for calibration."""
        return mode_of(self.system is not None, self.group > 0, self.z is not None)


def read_query(given: object, model: Model, kind: type[CrystalRequest] = PredictRequest) -> Query:
    """Read a formula, a mapping of the fields of `kind` or such a request; or refuse it."""
    request, formula = _request_and_formula(given, kind)
    if not model.known_elements.issuperset(formula.numbers):
        missing = ", ".join(SYMBOL[n] for n in formula.numbers if n not in model.known_elements)
        raise RefusalError(f"The model has no training data for {missing}.")
    target = request.target or model.targets[-1]
    if target not in model.targets:
        raise RefusalError(
            f"This model was fitted on {model.targets[0]} cells alone, so it cannot give "
            f"{target} ones: leave out target, or use another model.",
            "target",
        )
    warnings = list(formula.warnings)
    system, group = _symmetry(request, model, warnings)
    z = None if isinstance(request.z, str) else request.z
    if z and z * formula.n_atoms > MAX_ATOMS:
        raise RefusalError(
            f"With z = {z} the cell holds {z * formula.n_atoms:,.0f} atoms; "
            f"the limit is {MAX_ATOMS:,}.",
            "z",
        )
    if z and z * formula.n_atoms < _FEWEST_ATOMS:
        raise RefusalError("The cell holds less than one atom: raise the counts or z.", "z")
    measured = int(target == "measured")
    return Query(request, formula, measured, system, group, z, request.wanted, warnings)


def formula_text(given: object) -> str | None:
    """The formula of what `read_query` was given, if it has one."""
    formula = given.formula if isinstance(given, CrystalRequest) else given
    if isinstance(given, Mapping) and not is_composition(given):  # which is a mapping too
        formula = given.get("formula")
    if is_composition(formula):
        return text_of(formula)
    return str(formula) if isinstance(formula, str) else None


def _request_and_formula(
    given: object, kind: type[CrystalRequest]
) -> tuple[CrystalRequest, Formula]:
    if isinstance(given, str) or is_composition(given):
        given = {"formula": given}
    if isinstance(given, Mapping) and is_composition(composition := given.get("formula")):
        request = _validate({**given, "formula": text_of(composition)}, kind)
        return request, from_composition(composition)
    request = _validate(given, kind)
    return request, parse(request.formula)


def _validate(fields: object, kind: type[CrystalRequest]) -> CrystalRequest:
    try:
        return validated(kind, fields)
    except ValidationError as error:
        found = problems(error)
        field = str(found[0]["loc"][0]) if found[0]["loc"] else "formula"
        raise RefusalError(" ".join(explain(one, kind) for one in found), field) from None


def _symmetry(request: CrystalRequest, model: Model, warnings: list[str]) -> tuple[int | None, int]:
    system = None if request.crystal_system is None else parse_system(request.crystal_system)
    group = 0
    if request.space_group is not None:
        group, warning = parse_group(request.space_group)
        if system not in (None, SYSTEM_OF_GROUP[group]):
            raise RefusalError(
                f"Space group {space_group(group).symbol} ({group}) is "
                f"{SYSTEM_NAMES[SYSTEM_OF_GROUP[group]]}, not {request.crystal_system}: "
                "leave out crystal_system, or change one of them.",
                "space_group",
            )
        system = SYSTEM_OF_GROUP[group]
        warnings += [warning] if warning else []
    if system is not None and system not in model.systems:
        raise RefusalError(
            f"This model was trained on no {SYSTEM_NAMES[system]} cells. "
            f"It predicts: {', '.join(model.manifest['crystal_systems'])}.",
            "space_group" if group else "crystal_system",
        )
    return system, group
