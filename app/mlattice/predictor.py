"""The one way from a request to a reply. Routes, commands and scoring all go through it."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from pydantic import ValidationError

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal import wyckoff
from mlattice.crystal.space_groups import space_group
from mlattice.crystal.systems import MEASURES, SYSTEM_NAMES, SYSTEM_OF_GROUP
from mlattice.engine import candidates, inference
from mlattice.engine.estimate import Estimator
from mlattice.engine.query import Query, resolve
from mlattice.errors import RefusalError
from mlattice.limits import MAX_FORMULA_LENGTH
from mlattice.model import store
from mlattice.model.calibration import CANDIDATE, INFERENCE, half_widths, intervals
from mlattice.model.model import Model
from mlattice.schemas import (
    Candidate,
    Failure,
    Prediction,
    PredictRequest,
    explain,
    problems,
    validated,
)

_GRAMS_PER_CM3 = 1.66053906892  # one atomic mass unit per Å³
_FEW_CELLS = 20
CHUNK = 64
"""How many requests of a batch go through the steps together."""


class _Settled(NamedTuple):
    """A query with its crystal system and z, and the vote on them if they were open."""

    query: Query
    system: int
    z: int
    votes: inference.Votes | None
    probability: float


def _by_measure(values: list[Any]) -> dict[str, Any]:
    return dict(zip(MEASURES, values, strict=True))


class Predictor:
    """Predicts cells with one model version. It keeps no state, so threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.version: str = model.manifest["version"]
        self._largest_cell = model.manifest["training"]["largest_cell_atoms"]
        cells = model.elements.cells
        self._scarce = {number for number in model.known_elements if cells[number] < _FEW_CELLS}
        self._groups = frozenset(model.symmetry.common[:, 0].tolist())
        self._steps: list[Callable[[Any], Any]] = [
            self._resolve,
            self._settle,
            self._size,
            self._shape,
            self._reply,
        ]

    @classmethod
    def load(cls, folder: Path | str | None = None) -> Self:
        """A predictor for the model in `folder`, or for the shipped one."""
        with ThreadPoolExecutor(1) as pool:
            model = pool.submit(store.load, Path(folder) if folder else None)
            wyckoff.fits(1, [1], 1)  # Numba's first call is slow: make it while the files unpack
            return cls(model.result())

    @property
    def elements(self) -> list[str]:
        """The symbols of the elements that the model has training data for."""
        return [SYMBOL[number] for number in sorted(self.model.known_elements)]

    def warm_up(self) -> None:
        """Run every compiled function once, so that no request waits for one."""
        solid_solution = "".join(f"{symbol}0.5" for symbol in self.elements[-4:])
        for formula in (self.elements[0], solid_solution):
            for fields in ({}, {"z": 1, "crystal_system": SYSTEM_NAMES[min(self.model.forests)]}):
                self.predict(formula, top_k=2, **fields)

    def predict(self, formula: str, **fields: Any) -> Prediction:
        """Answer one request, with the fields of `PredictRequest`, or raise `RefusalError`."""
        return self.answer({"formula": formula, **fields})

    def predict_many(self, requests: Iterable[Any]) -> list[Prediction | Failure]:
        """Answer each mapping of request fields. A bad one gets an `error` and stops nothing."""
        results: list[Prediction | Failure] = []
        source = iter(requests)
        while chunk := list(islice(source, CHUNK)):
            for request, outcome in zip(chunk, self._run(chunk), strict=True):
                if isinstance(outcome, RefusalError):
                    text = request.get("formula") if isinstance(request, Mapping) else None
                    formula = text[:MAX_FORMULA_LENGTH] if isinstance(text, str) else None
                    results.append({"formula": formula, "error": str(outcome)})
                else:
                    results.append(outcome)
        return results

    def answer(self, request: PredictRequest | Mapping[str, Any]) -> Prediction:
        """Answer one request, or raise `RefusalError`."""
        [outcome] = self._run([request])
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome

    def _run(self, items: list[Any]) -> list[Prediction | RefusalError]:
        """Take all items through one step before the next, whose tables then stay in the cache."""
        items = items.copy()
        for step in self._steps:
            for index, item in enumerate(items):
                if type(item) is not RefusalError:
                    try:
                        items[index] = step(item)
                    except RefusalError as refusal:
                        items[index] = refusal.with_traceback(None)
        return items

    def _resolve(self, fields: Any) -> Query:
        try:
            return resolve(validated(PredictRequest, fields), self.model)
        except ValidationError as error:
            found = problems(error)
            field = str(found[0]["loc"][0]) if found[0]["loc"] else "formula"
            raise RefusalError(" ".join(map(explain, found)), field) from None

    def _settle(self, query: Query) -> _Settled:
        if query.system is not None and query.z is not None:
            return _Settled(query, query.system, query.z, None, 1.0)
        votes = inference.vote(query, self.model)
        system, z, share = inference.most_probable(votes)
        [probability] = self.model.calibration.probabilities([share], INFERENCE, query.mode)
        return _Settled(query, system, z, votes, round(probability, 4))

    def _size(self, settled: _Settled) -> tuple[_Settled, Estimator]:
        return settled, Estimator(self.model, *settled[:3])

    def _shape(self, sized: tuple[_Settled, Estimator]) -> tuple[Any, ...]:
        (query, system, *_), estimator = sized
        cell, spreads, novelty = estimator.best(query.group)
        coefficients = self.model.calibration.widths[min(query.group, 1), system]
        widths = half_widths(coefficients, spreads, novelty, query.request.confidence)
        return *sized, cell.tolist(), intervals(cell, widths, system).tolist()

    def _reply(self, shaped: tuple[Any, ...]) -> Prediction:
        (query, system, z, votes, probability), estimator, cell, bounds = shaped
        request = query.request
        volume = cell[-1]
        n_atoms = query.formula.n_atoms * z
        reply: dict[str, Any] = {
            "formula": request.formula,
            "cell_formula": query.formula.times(z),
            "z": z,
            "n_atoms": round(n_atoms, 6) if n_atoms % 1 else int(n_atoms),
            "crystal_system": SYSTEM_NAMES[system],
            "space_group": query.group or None,
            "inferred": ["crystal_system"] * (query.system is None) + ["z"] * (query.z is None),
            "probability": probability,
            **_by_measure(cell),
            "volume_per_atom": volume / n_atoms,
            "density": query.formula.mass * z * _GRAMS_PER_CM3 / volume,
            "intervals": _by_measure(bounds),
            "candidates": [],
            "warnings": self._warn(query, n_atoms),
            "model_version": self.version,
        }
        if request.top_k:
            known = {(system, z): estimator}
            reply["candidates"] = self._candidates(query, votes, known, request.top_k)
        return cast("Prediction", reply)

    def _candidates(
        self,
        query: Query,
        votes: inference.Votes | None,
        known: dict[tuple[int, int], Estimator],
        most: int,
    ) -> list[Candidate]:
        def estimator(system: int, z: int) -> Estimator:
            if (system, z) not in known:
                known[system, z] = Estimator(self.model, query, system, z)
            return known[system, z]

        if votes is None:
            [((_, z), given)] = known.items()
            shares = {query.group: 1.0} if query.group else given.group_shares()
            votes = {(group, z): share for group, share in shares.items()}
        found = candidates.find(query, self.model, votes, estimator, most)
        if not found:
            query.warnings.append(
                "No space group that the model knows can hold these counts, so there are no "
                'candidates. Try another z, or "auto".'
            )
        calibration = self.model.calibration
        chances = calibration.probabilities([one.share for one in found], CANDIDATE, query.mode)
        total = max(1.0, sum(chances))
        contents = {z: query.formula.times(z) for z in {one.z for one in found}}
        replies: list[Any] = [
            {
                "probability": int(chance / total * 1e6) / 1e6 or 1e-6,
                "space_group": group,
                "space_group_symbol": space_group(group).symbol,
                "bravais_lattice": space_group(group).bravais_lattice,
                "crystal_system": SYSTEM_NAMES[SYSTEM_OF_GROUP[group]],
                "z": z,
                "cell_formula": contents[z],
                **_by_measure(cell),
            }
            for (_, group, z, cell), chance in zip(found, chances, strict=True)
        ]
        return replies

    def _warn(self, query: Query, n_atoms: float) -> list[str]:
        warnings = query.warnings
        if n_atoms > self._largest_cell:
            warnings.append(
                f"The cell holds {n_atoms:,.0f} atoms, and the largest in the training data "
                f"{self._largest_cell:,}: its shape is a guess."
            )
        if scarce := self._scarce.intersection(query.formula.numbers):
            warnings.append(
                f"Fewer than {_FEW_CELLS} training cells hold "
                f"{', '.join(SYMBOL[number] for number in sorted(scarce))}: "
                "the intervals may be too narrow."
            )
        if query.group and query.group not in self._groups:
            warnings.append(
                f"No training cell has space group {query.group}: "
                "the shape comes from other groups of its crystal system."
            )
        return warnings
