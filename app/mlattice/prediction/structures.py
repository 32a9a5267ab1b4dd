"""Whole structures: for each likely space group and z, the neighbours vote on the structure type.

Only neighbours of the query's own stoichiometry have a type to lend. A solid solution takes the
type of its heaviest end member.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.cell import is_hit
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import SYSTEM_OF_GROUP
from mlattice.limits import MAX_ATOMS
from mlattice.model.cells import N_SLOTS, SAME_SIZE, pattern_of
from mlattice.model.comparison import Queries
from mlattice.model.features import MENDELEEV
from mlattice.model.forest import BRANCH, IS_MEASURED, OWN_COMPOSITION, PART, PATTERN
from mlattice.model.model import Model
from mlattice.model.modes import centre, to_cell
from mlattice.model.occupancy import ORDERED
from mlattice.model.proposals import Evidence
from mlattice.model.recall import RECALLED_SHARE
from mlattice.prediction.cells import Cell, Task, answer_tasks, cell_queries
from mlattice.prediction.end_members import heaviest_member, interpolate, may_be_solution
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import Reduced, reduced_formula
from mlattice.prediction.sharing import Site, share_sites
from mlattice.prediction.solution import task_of
from mlattice.prediction.symmetry import Label, infer_symmetries
from mlattice.structures.crystal import Crystal, Species
from mlattice.structures.placement import mirrored, on_type_axes, place

_SPARE_LABELS = 5  # asked for beyond the structures wanted, since some labels have no type
_TYPED_SHARE = 0.4  # of a label's chance, that comes from neighbours that have a type
_TYPED_SHARE_IF_KNOWN = 0.02  # measured cells have no type, and their phase must still lead
_CELLS_OF_LABEL = 3
_SAME_FRACTION = 2e-4


class FoundStructure(NamedTuple):
    """A structure, its cell with the chance that it is right, and what tells it from others."""

    cell: Cell
    crystal: Crystal
    key: tuple[int, ...]
    """See `StructureTypes.structure_key`. Elements are numbered as in `_Option.species`."""


class _Option(NamedTuple):
    """A query's label, and the ordered cell whose structure type it takes."""

    place: int  # of the query, among those that are answered together
    label: Label
    task: Task
    species: list[Species]
    """On each element's sites, by descending count and then Mendeleev number."""
    is_ordered: bool


@dataclass(slots=True)
class _Vote:
    """For one structure type, with the elements in one order, in one option."""

    option: int
    members: list[int]  # the neighbours that propose it, the heaviest first
    chance: float


type _Voted = tuple[tuple[int, ...], list[_Vote]]
"""A structure's key, and the ways to it, the likeliest first."""


def find_structures(
    queries: Sequence[Query], reduced: Queries, model: Model
) -> list[list[FoundStructure]]:
    """For each query, up to `query.wanted` distinct structures, by falling raw chance."""
    options = [
        option
        for place, labels in enumerate(_labels(queries, reduced, model))
        for option in _options(
            place, queries[place], reduced_formula(reduced, place), labels, model
        )
    ]
    if not options:
        return [[] for _ in queries]
    asked = cell_queries([option.task for option in options], model)
    asked.searches[:, PATTERN] = asked.cells["pattern"]
    evidence = model.propose(asked)
    ranked = _ranked(len(queries), options, asked, evidence, model)
    predicted = _Predicted(queries, options, model)
    predicted.prepare(
        ways[0].option
        for query, own in zip(queries, ranked, strict=True)
        for _, ways in own[: query.wanted]
    )

    def built(own: list[_Voted]) -> Iterator[FoundStructure]:
        for key, ways in own:
            if first := next(_build(ways, options, asked, evidence, predicted, model), None):
                yield FoundStructure(first[0]._replace(chance=_total(ways)), first[1], key)

    return [
        list(islice(built(own), query.wanted)) for query, own in zip(queries, ranked, strict=True)
    ]


def _labels(queries: Sequence[Query], reduced: Queries, model: Model) -> list[list[Label]]:
    """The labels of each prediction, joined by those of neighbours that have a structure type."""
    labels = [[Label(query.group, query.z or 0, 1.0)] for query in queries]
    places = [i for i, query in enumerate(queries) if not (query.group and query.z)]
    if places:
        twice = [queries[i] for i in places] * 2
        most = [query.wanted + _SPARE_LABELS for query in twice]
        patterns = [0] * len(places) + reduced.cells["pattern"][places].tolist()
        found = infer_symmetries(twice, reduced.take(places * 2), model, most, patterns)
        for i, plain, typed in zip(places, found, found[len(places) :], strict=False):
            labels[i] = _joined(queries[i], plain.labels, typed.labels)
    return labels


def _joined(query: Query, plain: list[Label], typed: list[Label]) -> list[Label]:
    labels: dict[tuple[int, float], Label] = {}
    typed_share = _TYPED_SHARE_IF_KNOWN if query.known else _TYPED_SHARE
    for share, some in [(1 - typed_share, plain), (typed_share, typed)]:
        for group, z, chance in some:
            key = EITHER_HAND.item(group), z
            first_hand, _, before = labels.get(key, (group, z, 0.0))
            labels[key] = Label(first_hand, z, before + share * chance)
    return sorted(labels.values(), key=lambda label: -label.chance)[: query.wanted + _SPARE_LABELS]


def _options(
    place: int, query: Query, own: Reduced, labels: list[Label], model: Model
) -> Iterator[_Option]:
    """The labels for which some training cell could lend a structure type."""
    formula, properties = query.formula, model.elements.properties
    counts = (max(round(count * query.scale), 1) for count in formula.counts)
    apart = [Site({number: n}, n) for number, n in zip(formula.numbers, counts, strict=True)]
    ordered = _species_of(apart, properties), int(own.record["pattern"])
    for label in labels:
        is_ordered = own.occupancy(label.group, label.z / query.scale) == ORDERED
        if is_ordered:
            member, z, (species, pattern) = formula, label.z, ordered
        else:
            sites = share_sites(formula, label.z, query.scale, label.group, properties)
            if sum(site.places for site in sites) > MAX_ATOMS:
                continue
            member, z, species = heaviest_member(sites), 1.0, _species_of(sites, properties)
            pattern = pattern_of(np.array(member.counts))
        kind = pattern, EITHER_HAND.item(label.group), round(member.n_atoms * z)
        if len(species) <= N_SLOTS and kind in model.typed_cells:
            system = SYSTEM_OF_GROUP[label.group]
            task = Task(member, z, True, query.measured, system, label.group, 1)
            yield _Option(place, label, task, species, is_ordered)


def _species_of(sites: list[Site], properties: np.ndarray) -> list[Species]:
    ranked = sorted(sites, key=lambda site: (-site.places, properties[site.leader, MENDELEEV]))
    return list(map(_species, ranked))


def _species(site: Site) -> Species:
    places = max(site.places, sum(site.atoms.values()))
    # Rounded down, so that the sum stays within 1.
    return {SYMBOL[n]: int(atoms / places * 1e6 + 1e-3) / 1e6 for n, atoms in site.atoms.items()}


def _ranked(
    n_queries: int, options: list[_Option], queries: Queries, evidence: Evidence, model: Model
) -> list[list[_Voted]]:
    """Each query's structures, the likeliest first."""
    cells = model.cell_forest.cells.take(evidence.neighbours.rows)  # far faster than indexing
    chances = _chances(cells, queries, evidence)
    chances *= np.array([[option.label.chance] for option in options])
    order = np.argsort(-chances, axis=None, kind="stable")[: np.count_nonzero(chances)]
    at = np.divmod(order, chances.shape[1])
    columns = *at, chances[at], cells["type"][at], cells["roles"][at]
    by_type: dict[tuple[Any, ...], _Vote] = {}
    for i, j, chance, index, roles in zip(*(column.tolist() for column in columns), strict=True):
        vote = by_type.setdefault((i, index, *roles), _Vote(i, [], 0.0))
        vote.members.append(j)
        vote.chance += chance
    by_key: list[dict[tuple[int, ...], list[_Vote]]] = [{} for _ in range(n_queries)]
    for (i, index, *roles), vote in sorted(by_type.items(), key=lambda item: -item[1].chance):
        elements = sorted(range(len(options[i].species)), key=roles.__getitem__)
        key = model.types.structure_key(index, elements)
        by_key[options[i].place].setdefault(key, []).append(vote)
    return [sorted(own.items(), key=lambda item: -_total(item[1])) for own in by_key]


def _total(ways: list[_Vote]) -> float:
    return sum(vote.chance for vote in ways)


def _chances(cells: np.ndarray, queries: Queries, evidence: Evidence) -> np.ndarray:
    """(option, neighbour): that the type of each of these `cells` is right, if the label is."""
    votes, (_, _, weights, confidence) = evidence.neighbours.votes, evidence.proposals
    same_size = np.abs(cells["log_atoms"] - queries.cells["log_atoms"][:, None]) < SAME_SIZE
    gaps = np.sort(cells["fractions"]) - np.sort(queries.cells["fractions"])[:, None]
    same_counts = np.abs(gaps).max(axis=2) < _SAME_FRACTION  # a pattern is only a hash
    lends = (votes[..., BRANCH] > 0) & same_size & same_counts
    chances = weights[..., 1] * confidence[:, 1:] * lends
    # The compound's own computed cell gives the type, whichever kind of cell is asked for.
    for_target = cells["weights"][np.arange(len(cells)), :, queries.searches[:, IS_MEASURED]]
    own = lends * votes[..., OWN_COMPOSITION] * for_target
    generations = cells["generation"] * (own > 0)
    own *= 1e-3 ** (generations.max(axis=1, keepdims=True) - generations)
    totals = own.sum(axis=1, keepdims=True)
    recalled = RECALLED_SHARE * own / np.maximum(totals, 1e-9) + (1 - RECALLED_SHARE) * chances
    return np.where(totals > 0, recalled, chances)


class _Predicted:
    """The cells that a prediction gives for each option's space group and z, found as needed."""

    def __init__(self, queries: Sequence[Query], options: list[_Option], model: Model) -> None:
        self._asked = [(queries[option.place], option.label) for option in options]
        self._model = model
        self._cells: dict[int, list[Cell]] = {}

    def prepare(self, options: Iterable[int]) -> None:
        """Find those of several options at once."""
        missing = sorted({i for i in options if i not in self._cells})
        if not missing:
            return
        tasks = [task_of(*self._asked[i], _CELLS_OF_LABEL) for i in missing]
        for i, cells in zip(missing, answer_tasks(tasks, self._model).cells, strict=True):
            query, _ = self._asked[i]
            if may_be_solution(query, cells[0]):
                cells[:1] = interpolate([query], cells[:1], self._model)
            self._cells[i] = cells

    def nearest(self, option: int, cell: Cell) -> Cell:
        """The predicted cell that matches `cell`, so that the two agree; or else `cell`."""
        self.prepare([option])
        predicted = self._cells[option]
        if not cell.is_ordered:  # it is an end member's, so give it the solution's size
            factor = (predicted[0].parameters[6] / cell.parameters[6]) ** (1 / 3)
            scaled = np.multiply(cell.parameters, [*[factor] * 3, 1, 1, 1, factor**3])
            cell = cell._replace(parameters=scaled.tolist())
        return next((one for one in predicted if is_hit(one.parameters, cell.parameters)), cell)


def _build(
    ways: list[_Vote],
    options: list[_Option],
    queries: Queries,
    evidence: Evidence,
    predicted: _Predicted,
    model: Model,
) -> Iterator[tuple[Cell, Crystal]]:
    """The structure by each of these ways that gives no overlapping atoms."""
    values, widths, weights, _ = evidence.proposals
    for vote in ways:
        i, (_, label, _, species, is_ordered) = vote.option, options[vote.option]
        lenders = model.cell_forest.cells.take(evidence.neighbours.rows[i, vote.members])
        like = lenders[0]
        members = np.zeros(weights.shape[1], np.float32)
        members[vote.members] = (weights[i, vote.members, 0] + 1e-9) * (
            lenders["basis"] == like["basis"]
        )
        point = centre(values[i], widths[i], members)
        own = to_cell(point, like, queries.cells[i], queries.searches.item(i, PART)).tolist()
        cell = predicted.nearest(i, Cell(own, label.group, label.z, 0.0, is_ordered))
        by_role = sorted(range(len(species)), key=like["roles"].__getitem__)
        on_axes = on_type_axes(model.types, like["basis"], cell.parameters[:6])
        crystal = place(model.types, int(like["type"]), [species[e] for e in by_role], on_axes)
        if crystal:
            crystal = (
                crystal if crystal.space_group == label.group else mirrored(crystal, label.group)
            )
            yield (
                cell._replace(parameters=[*crystal.cell, crystal.volume], is_ordered=is_ordered),
                crystal,
            )
