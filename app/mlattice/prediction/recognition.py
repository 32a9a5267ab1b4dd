"""Which cell a formula means, whether the model knows the compound, and whether the atoms fit."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula, common_factor
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.space_groups import space_group
from mlattice.crystal.systems import GROUP_RANGES
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.comparison import Queries
from mlattice.model.features import Contents
from mlattice.model.forest import NOBODY, Search
from mlattice.model.model import Model
from mlattice.model.occupancy import MISFIT, occupancy, worst_inferred
from mlattice.model.readings import reductions
from mlattice.prediction.query import Query, read_query
from mlattice.schemas import CrystalRequest, PredictRequest

_MOST_OPERATIONS = 192
"""A general position is at most this many-fold, and holds any formula that many times."""
_IN_NO_ALLOY = frozenset({1, 2, 7, 8, 9, 10, 16, 17, 18, 35, 36, 53, 54, 86})  # gases, S, halogens
_USUAL_MULTIPLES = (2, 4, 8, 10, 20)
_ANY = np.array([Search(measured=1)])


class Reduced(NamedTuple):
    """A query's reduced formula, as `occupancy` takes it."""

    counts: np.ndarray
    record: Any

    def occupancy(self, group: int, z: float) -> int:
        """How `z` reduced formulas sit in `group`."""
        return occupancy(group, self.counts, self.record, z)

    def may_take(self, group: int, z: float, measured: int) -> bool:
        """Whether that is good enough for a group or z that was not asked for."""
        self.record["measured"] = measured
        return self.occupancy(group, z) >= worst_inferred(self.record, False)


def read_queries(
    requests: Sequence[object], model: Model, kind: type[CrystalRequest] = PredictRequest
) -> tuple[list[Query], Queries | None, dict[int, RefusalError]]:
    """The requests that can be answered, their reduced formulas, and the others' refusals by place.

    Nothing is refused after this.
    """
    read, refusals = {}, {}
    for place, request in enumerate(requests):
        try:
            read[place] = read_query(request, model, kind)
        except RefusalError as refusal:
            refusals[place] = refusal
    if not read:
        return [], None, refusals
    reduced = recognize(list(read.values()), model)
    for index, (place, query) in enumerate(read.items()):
        try:
            check_room(query, reduced, index)
        except RefusalError as refusal:
            refusals[place] = refusal
    kept = [index for index, place in enumerate(read) if place not in refusals]
    queries = [query for place, query in read.items() if place not in refusals]
    if len(kept) < len(read):
        return queries, reduced.take(kept) if kept else None, refusals
    return queries, reduced, refusals


def recognize(queries: Sequence[Query], model: Model) -> Queries:
    """Settle each query's reading. Gives the reduced formulas, for the symmetry forest."""
    formulas = [query.formula for query in queries]
    written = Contents.of(formulas, [1] * len(formulas))
    scales = reductions(model.elements, written).tolist()
    for query, (scale, merged) in zip(queries, scales, strict=True):
        query.is_percent = query.z is None and _is_percent(query.formula)
        if query.is_percent and not _was_observed(query.formula, model):
            scale = merged  # Ni75Al25 is the compound Ni3Al, but Ag75Pd25 is a solid solution
        query.scale, query.merging = scale, merged / scale
    counts = written.counts * np.array([[query.scale] for query in queries])
    searches = _ANY.repeat(len(queries), axis=0)
    reduced = model.symmetry_queries(Contents(written.numbers, counts.round(9)), searches)
    phases = model.own_phases(reduced)
    are_known, patterns = (phases.max(axis=1) != NOBODY).tolist(), reduced.cells["pattern"].tolist()
    for i, query in enumerate(queries):
        query.known, query.is_whole = are_known[i], patterns[i] > 0
        if query.is_percent:
            query.warnings.append(
                f"The counts of {query.formula.times(1)} add up to 100, so they were read as "
                "atomic percent. For a cell of 100 atoms, give z = 1."
            )
        elif query.formula.is_whole:
            query.z_step = round(1 / query.scale)
            if query.request.z is None and query.formula.is_cell:
                own = phases[i] if query.known else phases[i, :0]
                _read_as_cell(query, model.symmetry_forest.cells.take(own[own != NOBODY]))
    _recognize_multiples([query for query in queries if not (query.known or query.is_whole)], model)
    return reduced


def _recognize_multiples(queries: list[Query], model: Model) -> None:
    """A cell of La0.5Sr0.5MnO3 was learned as its contents, La2Sr2Mn4O12, which read otherwise."""
    tried = [
        (query, multiple * query.scale)
        for query in queries
        for multiple in _USUAL_MULTIPLES
        if any(
            n * query.scale % 1 and not n * query.scale * multiple % 1 for n in query.formula.counts
        )
    ]
    if tried:
        numbers, counts = Contents.of([q.formula for q, _ in tried], [size for _, size in tried])
        counts *= reductions(model.elements, Contents(numbers, counts))[:, :1]
        searches = _ANY.repeat(len(tried), axis=0)
        phases = model.own_phases(
            model.symmetry_queries(Contents(numbers, counts.round(9)), searches)
        )
        for (query, _), is_known in zip(
            tried, (phases.max(axis=1) != NOBODY).tolist(), strict=True
        ):
            query.known |= is_known


def reduced_compounds(formulas: Sequence[Formula], model: Model) -> Queries:
    """Formulas with whole counts, as the symmetry forest takes them for any measured cell."""
    reduced = Contents.of(formulas, [1 / common_factor(formula.counts) for formula in formulas])
    return model.symmetry_queries(reduced, _ANY.repeat(len(formulas), axis=0))


def are_known_compounds(formulas: Sequence[Formula], model: Model) -> list[bool]:
    """Whether the model was fitted on a cell of each of these formulas, whose counts are whole."""
    return (model.own_phases(reduced_compounds(formulas, model)).max(axis=1) != NOBODY).tolist()


def _was_observed(formula: Formula, model: Model) -> bool:
    [rows] = model.own_phases(reduced_compounds([formula], model))
    phases = model.symmetry_forest.cells[rows[rows != NOBODY]]
    return bool((phases["measured"] | phases["confirmed"]).any())


def _is_percent(formula: Formula) -> bool:
    is_alloy = len(formula.numbers) > 1 and _IN_NO_ALLOY.isdisjoint(formula.numbers)
    return formula.n_atoms == 100 and formula.is_whole and is_alloy


def _read_as_cell(query: Query, phases: np.ndarray) -> None:
    """Counts that share a factor are the cell's contents, unless the compound's cell says not."""
    first, last = group_range(query)
    multiples = [
        (z / query.z_step, measured, first <= EITHER_HAND[group] <= last)
        for group, z, measured in (
            phases[["group", "z", "measured"]].tolist() if len(phases) else ()
        )
    ]
    holds_one = any(n == 1 and measured >= query.measured for n, measured, _ in multiples)
    if holds_one or not any(n % 1 == 0 and measured and obeys for n, measured, obeys in multiples):
        query.z = 1
    else:
        query.warnings.append(
            f"The measured cell of {query.formula.times(1)} holds several of that formula, so z "
            "was inferred. For a cell of just these atoms, give z = 1."
        )


def group_range(query: Query) -> tuple[int, int]:
    """The first and last space group that obey `query`, as a `Search` takes them."""
    if query.group:
        return (int(EITHER_HAND[query.group]),) * 2
    return (1, 230) if query.system is None else GROUP_RANGES[query.system]


def reduced_formula(reduced: Queries, index: int) -> Reduced:
    """One of the formulas that `recognize` gave."""
    return Reduced(reduced.contents.counts[index], reduced.cells[index])


def check_room(query: Query, reduced: Queries, index: int) -> None:
    """Refuse counts that no occupancy of the query's space group could explain."""
    if query.formula.n_atoms * query.scale > MAX_ATOMS:
        raise RefusalError(f"No cell of at most {MAX_ATOMS:,} atoms holds these counts: give z.")
    if not query.group:
        return
    formula = reduced_formula(reduced, index)
    if query.z:
        if formula.occupancy(query.group, query.z / query.scale) == MISFIT:
            raise _misfit(query, formula)
    elif not any(fitting_zs(query, formula, query.group)):
        raise _misfit(query, formula)


def fitting_zs(query: Query, formula: Reduced, group: int) -> Iterator[float]:
    """The values of z, from the smallest, at which `group` holds the query's atoms."""
    step = query.scale * query.z_step
    for multiple in range(1, _MOST_OPERATIONS + 1):
        if multiple * step * query.formula.n_atoms > MAX_ATOMS:
            return
        if formula.may_take(group, multiple * query.z_step, query.measured):
            yield multiple * step


def _misfit(query: Query, formula: Reduced) -> RefusalError:
    group = space_group(query.group)
    message = (
        f"The Wyckoff positions of {group.symbol} ({group.number}) cannot hold "
        f"{query.formula.times(query.z or 1)}, even with shared or partly empty sites"
    )
    if query.z and query.request.z is None and common_factor(query.formula.counts) > 1:
        message += "; it was read as the cell's contents because its counts share a factor"
    whole = (round(z) for z in fitting_zs(query, formula, query.group) if abs(z - round(z)) < 1e-6)
    if zs := list(islice(filter(None, whole), 6)):
        return RefusalError(f'{message}. Use z = {", ".join(map(str, zs))}, … or "auto".', "z")
    if any(fitting_zs(query, formula, query.group)):
        return RefusalError(f'{message}. Use z = "auto".', "z")
    return RefusalError(f"{message}, and no z fits within {MAX_ATOMS:,} atoms.", "space_group")
