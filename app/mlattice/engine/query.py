"""A request, checked against crystallography and against what the model knows."""

from dataclasses import dataclass
from itertools import islice

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.end_members import Mixture, split
from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal import wyckoff
from mlattice.crystal.space_groups import parse_group, space_group
from mlattice.crystal.systems import SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.calibration import mode_of
from mlattice.model.model import Model
from mlattice.schemas import PredictRequest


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
    def mode(self) -> int:
        """Which kind of request this is, for calibration."""
        return mode_of(self.system is not None, self.group > 0, self.z is not None)

    def fits(self, group: int, z: int) -> bool:
        """Whether the group's Wyckoff positions hold `z` formulas, within the limit on atoms."""
        units, rest = divmod(z, self.mixture.unit)
        within = z * self.formula.n_atoms <= MAX_ATOMS
        return within and not rest and wyckoff.fits(group, self.mixture.sites, units)

    def fitting_zs(self, group: int, most: int) -> list[int]:
        """The smallest values of `z` that fit. A general position is at most 192-fold."""
        zs = range(self.mixture.unit, 193 * self.mixture.unit, self.mixture.unit)
        return list(islice((z for z in zs if self.fits(group, z)), most))


def resolve(request: PredictRequest, model: Model) -> Query:
    """Read `request`, or refuse it."""
    formula = parse(request.formula)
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
    if group and z and not query.fits(group, z):
        raise misfit(query, implied=request.z is None)
    return query


def misfit(query: Query, *, implied: bool = False) -> RefusalError:
    """The refusal of atoms that the query's space group cannot hold."""
    group = space_group(query.group)
    message = (
        f"The Wyckoff positions of {group.symbol} ({group.number}) cannot hold "
        f"{query.formula.times(query.z or 1)}"
    )
    if implied:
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
