"""Whole structures: for each likely space group and z, the neighbours vote on the structure type.

Only neighbours of the query's own stoichiometry have a type to lend. A solid solution takes the
type of its heaviest end member.
"""

from collections.abc import Iterator
from dataclasses import dataclass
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
from mlattice.model.forest import BRANCH, OWN_COMPOSITION, PART, PATTERN
from mlattice.model.model import Model
from mlattice.model.modes import centre, to_cell
from mlattice.model.occupancy import ORDERED
from mlattice.model.proposals import Evidence
from mlattice.model.recall import RECALLED_SHARE
from mlattice.prediction.cells import Cell, Task, answer_tasks, cell_queries
from mlattice.prediction.end_members import heaviest_member, interpolate, may_be_solution
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import reduced_formula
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
    """A label, and the ordered cell whose structure type it takes."""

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


def find_structures(query: Query, reduced: Queries, model: Model) -> list[FoundStructure]:
    """Up to `query.wanted` distinct structures, by falling raw chance."""
    options = _options(query, reduced, model) if len(model.types) else []
    if not options:
        return []
    queries = cell_queries([option.task for option in options], model)
    queries.searches[:, PATTERN] = queries.cells["pattern"]
    evidence = model.propose(queries)
    votes = _votes(options, queries, evidence, model)
    ranked = sorted(votes.items(), key=lambda item: -sum(vote.chance for vote in item[1]))
    predicted = _Predicted(query, reduced, options, model)
    predicted.prepare({ways[0].option for _, ways in ranked[: query.wanted]})
    found: list[FoundStructure] = []
    for key, ways in ranked:
        built = _build(ways, options, queries, evidence, predicted, model)
        if first := next(built, None):
            chance = sum(vote.chance for vote in ways)
            found.append(FoundStructure(first[0]._replace(chance=chance), first[1], key))
        if len(found) == query.wanted:
            break
    return found


def _labels(query: Query, reduced: Queries, model: Model) -> list[Label]:
    """The labels of a prediction, joined by those of neighbours that have a structure type."""
    if query.group and query.z:
        return [Label(query.group, query.z, 1.0)]
    most, both = query.wanted + _SPARE_LABELS, reduced.take([0, 0])
    patterns = [0, reduced.cells["pattern"].item(0)]
    plain, typed = infer_symmetries([query] * 2, both, model, [most] * 2, patterns)
    labels: dict[tuple[int, float], Label] = {}
    typed_share = _TYPED_SHARE_IF_KNOWN if query.known else _TYPED_SHARE
    for share, symmetry in [(1 - typed_share, plain), (typed_share, typed)]:
        for group, z, chance in symmetry.labels:
            key = EITHER_HAND.item(group), z
            first_hand, _, before = labels.get(key, (group, z, 0.0))
            labels[key] = Label(first_hand, z, before + share * chance)
    return sorted(labels.values(), key=lambda label: -label.chance)[:most]


def _options(query: Query, reduced: Queries, model: Model) -> list[_Option]:
    formula, properties = query.formula, model.elements.properties
    own, options = reduced_formula(reduced, 0), []
    counts = (max(round(count * query.scale), 1) for count in formula.counts)
    apart = [Site({number: n}, n) for number, n in zip(formula.numbers, counts, strict=True)]
    ordered = _species_of(apart, properties), int(own.record["pattern"])
    for label in _labels(query, reduced, model):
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
            options.append(_Option(label, task, species, is_ordered))
    return options


def _species_of(sites: list[Site], properties: np.ndarray) -> list[Species]:
    ranked = sorted(sites, key=lambda site: (-site.places, properties[site.leader, MENDELEEV]))
    return list(map(_species, ranked))


def _species(site: Site) -> Species:
    places = max(site.places, sum(site.atoms.values()))
    # Rounded down, so that the sum stays within 1.
    return {SYMBOL[n]: int(atoms / places * 1e6 + 1e-3) / 1e6 for n, atoms in site.atoms.items()}


def _votes(
    options: list[_Option], queries: Queries, evidence: Evidence, model: Model
) -> dict[tuple[int, ...], list[_Vote]]:
    """By structure: the ways to it, the likeliest first."""
    (rows, votes), (_, _, weights, confidence) = evidence.neighbours, evidence.proposals
    cells = model.cell_forest.cells.take(rows)  # far faster than indexing, for records
    same_size = np.abs(cells["log_atoms"] - queries.cells["log_atoms"][:, None]) < SAME_SIZE
    gaps = np.sort(cells["fractions"]) - np.sort(queries.cells["fractions"])[:, None]
    same_counts = np.abs(gaps).max(axis=2) < _SAME_FRACTION  # a pattern is only a hash
    lends = (votes[..., BRANCH] > 0) & same_size & same_counts
    chances = weights[..., 1] * confidence[:, 1:] * lends
    # The compound's own computed cell gives the type, whichever kind of cell is asked for.
    own = lends * votes[..., OWN_COMPOSITION] * cells["weights"][..., options[0].task.measured]
    generations = cells["generation"] * (own > 0)
    own *= 1e-3 ** (generations.max(axis=1, keepdims=True) - generations)
    totals = own.sum(axis=1, keepdims=True)
    recalled = RECALLED_SHARE * own / np.maximum(totals, 1e-9) + (1 - RECALLED_SHARE) * chances
    chances = np.where(totals > 0, recalled, chances)
    chances *= np.array([[option.label.chance] for option in options])

    by_type: dict[tuple[Any, ...], _Vote] = {}
    types, roles, listed = cells["type"].tolist(), cells["roles"].tolist(), chances.tolist()
    order = np.argsort(-chances, axis=None, kind="stable")[: np.count_nonzero(chances)]
    for i, j in zip(*(index.tolist() for index in np.divmod(order, rows.shape[1])), strict=True):
        vote = by_type.setdefault((i, types[i][j], *roles[i][j]), _Vote(i, [], 0.0))
        vote.members.append(j)
        vote.chance += listed[i][j]
    by_structure: dict[tuple[int, ...], list[_Vote]] = {}
    for (i, index, *own_roles), vote in sorted(by_type.items(), key=lambda item: -item[1].chance):
        elements = sorted(range(len(options[i].species)), key=own_roles.__getitem__)
        by_structure.setdefault(model.types.structure_key(index, elements), []).append(vote)
    return by_structure


class _Predicted:
    """The cells that a prediction gives for each option's space group and z, found as needed."""

    def __init__(
        self, query: Query, reduced: Queries, options: list[_Option], model: Model
    ) -> None:
        self._query, self._reduced, self._options, self._model = query, reduced, options, model
        self._cells: dict[int, list[Cell]] = {}

    def prepare(self, options: set[int]) -> None:
        """Find those of several options at once."""
        query, missing = self._query, sorted(options - self._cells.keys())
        if not missing:
            return
        tasks = [task_of(query, self._options[i].label, _CELLS_OF_LABEL) for i in missing]
        for i, cells in zip(missing, answer_tasks(tasks, self._model).cells, strict=True):
            if may_be_solution(query, cells[0]):
                cells[:1] = interpolate([query], cells[:1], self._model)
            self._cells[i] = cells

    def nearest(self, option: int, cell: Cell) -> Cell:
        """The predicted cell that matches `cell`, so that the two agree; or else `cell`."""
        self.prepare({option})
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
        i, (label, _, species, is_ordered) = vote.option, options[vote.option]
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
