"""A request, checked against crystallography and the model. Every refusal is made here."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from pydantic import ValidationError

from mlattice.chemistry.compositions import from_composition, is_composition, text_of
from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal import wyckoff
from mlattice.crystal.space_groups import parse_group, space_group
from mlattice.crystal.systems import SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.calibration import mode_of
from mlattice.model.model import Model
from mlattice.prediction.end_members import Mixture, split
from mlattice.schemas import PredictRequest, explain, problems, validated

_MOST_OPERATIONS = 192
"""A general position is at most this many-fold, and holds any formula that many times."""


@dataclass(slots=True)
class Query:
    """What is asked. `system` and `z` are None, and `group` is 0, where they are open."""

    request: PredictRequest
    formula: Formula
    mixture: Mixture
    system: int | None
    group: int
    z: int | None
    warnings: list[str]

    @property
    def is_open(self) -> bool:
        """Whether the crystal system or z is left to infer."""
        return self.system is None or self.z is None

    @property
    def mode(self) -> int:
        """Which kind of request this is, for calibration."""
        return mode_of(self.system is not None, self.group > 0, self.z is not None)

    def fits(self, group: int, z: int) -> bool:
        """Whether the group's Wyckoff positions hold `z` formulas, within the limit on atoms."""
        units, rest = divmod(z, self.mixture.unit)
        within = z * self.formula.n_atoms <= MAX_ATOMS
        return within and not rest and wyckoff.fits(group, self.mixture.sites, units)

    def fitting_zs(self, group: int, most: int) -> list[int]:
        """The smallest values of `z` that fit."""
        zs = (units * self.mixture.unit for units in range(1, _MOST_OPERATIONS + 1))
        return list(islice((z for z in zs if self.fits(group, z)), most))


def read_query(given: object, model: Model) -> Query:
    """Read a formula, a mapping of request fields or a `PredictRequest`, or refuse it."""
    request, formula = _request_and_formula(given)
    if not model.known_elements.issuperset(formula.numbers):
        missing = ", ".join(SYMBOL[n] for n in formula.numbers if n not in model.known_elements)
        raise RefusalError(f"The model has no training data for {missing}.")
    warnings = list(formula.warnings)
    system, group = _symmetry(request, model, warnings)

    z = None if isinstance(request.z, str) else request.z
    if request.z is None and formula.is_cell:
        z = 1
    if z and z * formula.n_atoms > MAX_ATOMS:
        raise RefusalError(
            f"With z = {z} the cell holds {z * formula.n_atoms:,.0f} atoms; "
            f"the limit is {MAX_ATOMS:,}.",
            "z",
        )
    mixture = split(formula, model.elements.properties, z)
    query = Query(request, formula, mixture, system, group, z, warnings)
    _check_room(query)
    return query


def formula_text(given: object) -> str | None:
    """The formula of what `read_query` was given, if it has one."""
    formula = given.formula if isinstance(given, PredictRequest) else given
    if isinstance(given, Mapping) and not is_composition(given):  # which is a mapping too
        formula = given.get("formula")
    if is_composition(formula):
        return text_of(formula)
    return str(formula) if isinstance(formula, str) else None


def _request_and_formula(given: object) -> tuple[PredictRequest, Formula]:
    if isinstance(given, str) or is_composition(given):
        given = {"formula": given}
    if isinstance(given, Mapping) and is_composition(composition := given.get("formula")):
        request = _validate({**given, "formula": text_of(composition)})
        return request, from_composition(composition)
    request = _validate(given)
    return request, parse(request.formula)


def _validate(fields: object) -> PredictRequest:
    try:
        return validated(PredictRequest, fields)
    except ValidationError as error:
        found = problems(error)
        field = str(found[0]["loc"][0]) if found[0]["loc"] else "formula"
        raise RefusalError(" ".join(map(explain, found)), field) from None


def _check_room(query: Query) -> None:
    """Refuse counts that no cell of the query's space group and z holds."""
    fewest_atoms = query.mixture.unit * query.formula.n_atoms
    if query.z:
        if query.group and not query.fits(query.group, query.z):
            raise _misfit(query)
    elif query.group:
        if fewest_atoms * _MOST_OPERATIONS > MAX_ATOMS and not query.fitting_zs(query.group, 1):
            raise _misfit(query)
    elif fewest_atoms > MAX_ATOMS:
        raise RefusalError(f"No cell of at most {MAX_ATOMS:,} atoms holds these counts: give z.")


def _misfit(query: Query) -> RefusalError:
    """The refusal of atoms that the query's space group cannot hold."""
    group = space_group(query.group)
    message = (
        f"The Wyckoff positions of {group.symbol} ({group.number}) cannot hold "
        f"{query.formula.times(query.z or 1)}"
    )
    if query.z and query.request.z is None:
        message += ", which was read as the cell's contents because its counts share a factor"
    if zs := query.fitting_zs(query.group, 6):
        return RefusalError(f'{message}. Use z = {", ".join(map(str, zs))}, … or "auto".', "z")
    return RefusalError(f"{message}, and no z fits within {MAX_ATOMS:,} atoms.", "space_group")


def _symmetry(request: PredictRequest, model: Model, warnings: list[str]) -> tuple[int | None, int]:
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
    if system is not None and system not in model.forests:
        raise RefusalError(
            f"This model was trained on no {SYSTEM_NAMES[system]} cells. "
            f"It predicts: {', '.join(model.manifest['crystal_systems'])}.",
            "space_group" if group else "crystal_system",
        )
    return system, group
