"""The one way from a request to a reply. Routes, commands and scoring all go through it."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    Self,
    SupportsFloat,
    SupportsIndex,
)

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.model import store
from mlattice.model.comparison import Queries
from mlattice.model.matrices import aligned
from mlattice.model.model import Model
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import read_queries
from mlattice.prediction.reply import (
    calibrate_structures,
    to_pymatgen,
    write_failure,
    write_replies,
    write_structures,
)
from mlattice.prediction.solution import solve
from mlattice.prediction.structures import FoundStructure, find_structures
from mlattice.schemas import (
    CrystalRequest,
    Failure,
    Prediction,
    PredictRequest,
    StructuresReply,
    StructuresRequest,
)

if TYPE_CHECKING:
    from pymatgen.core import Composition, Structure

type Target = Literal["measured", "dft"]
# Aliases are lazy, so that `inspect.signature` works although pymatgen is not imported.
type FormulaLike = str | Composition
type Structures = list[Structure]
type Request = FormulaLike | Mapping[str, Any] | CrystalRequest
"""A formula alone, or the arguments of `Predictor.predict` by name."""

CHUNK = 512
"""The most requests of a batch that go through the steps together."""
_FEWEST_FOR_THREADS = 100


def start_numba() -> None:
    """Numba's first call is slow, so it is best made while a model's files unpack."""
    aligned(np.zeros(1))


class Predictor:
    """Predicts cells with one model version. It keeps no state, so threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.version: str = model.manifest["version"]

    @classmethod
    def load(cls, folder: Path | str | None = None) -> Self:
        """A predictor for the model in `folder`, or for the shipped one."""
        with ThreadPoolExecutor(1) as pool:
            model = pool.submit(store.load, Path(folder) if folder else None)
            start_numba()
            return cls(model.result())

    @property
    def elements(self) -> list[str]:
        """The symbols of the elements that the model has training data for."""
        return [SYMBOL[number] for number in sorted(self.model.known_elements)]

    def warm_up(self) -> None:
        """Run every compiled function once, so that no request waits for one."""
        solid_solution = "".join(f"{symbol}0.5" for symbol in self.elements[-4:])
        system = SYSTEM_NAMES[self.model.systems[0]]
        for formula in (self.elements[0], solid_solution):
            self.predict(formula, top_k=2)
            self.predict(formula, top_k=2, crystal_system=system, z=1)
            self.answer_structures(formula)
        # Recall needs a known compound, and only a group without z searches for the z that fit.
        group = self.model.common_labels(1, 230)[0][0]
        self.predict_many({"formula": symbol, "space_group": group} for symbol in self.elements)
        self.predict_many(self.elements)

    def predict(
        self,
        formula: FormulaLike,
        *,
        crystal_system: str | None = None,
        space_group: SupportsIndex | str | None = None,
        z: SupportsIndex | Literal["auto"] | None = None,
        target: Target | None = None,
        top_k: SupportsIndex = 0,
        confidence: SupportsFloat = 0.9,
    ) -> Prediction:
        """Predict the conventional cell of one formula. Numbers may be NumPy's.

        Args:
            formula: Such as "NaCl", "Ca(OH)2" or "La0.7Sr0.3MnO3", or a pymatgen `Composition`.
            crystal_system: One of the seven, by name. Inferred if absent.
            space_group: A number, or a symbol such as "P21/c". It implies the crystal system.
            z: How many times the formula, as written, occurs in the cell. If absent, counts that
                share a factor (Na4Cl4) are the cell's contents. "auto" infers it for any formula.
            target: "measured" for the cell that a lab would find at room temperature and pressure,
                or "dft" for the computed one. If absent, "measured", if the model has such cells.
            top_k: How many candidate cells to return, up to 20.
            confidence: The coverage of the intervals, from 0.5 to 0.99.

        Raises:
            RefusalError: The request cannot be answered. The message gives the cause and the fix.
        """
        return self.answer(
            {
                "formula": formula,
                "crystal_system": crystal_system,
                "space_group": space_group,
                "z": z,
                "target": target,
                "top_k": top_k,
                "confidence": confidence,
            }
        )

    def answer(self, request: Request) -> Prediction:
        """Answer one item of the kind that `predict_many` takes, or raise `RefusalError`."""
        [reply] = self._predictions(*self._read_one(request, PredictRequest))
        return reply

    def predict_many(self, requests: Iterable[Request]) -> list[Prediction | Failure]:
        """Answer each formula, or mapping of `predict`'s arguments, in order.

        A request that is refused gets its `formula` and an `error`, and stops no other.
        """
        if isinstance(requests, str | Mapping):
            raise TypeError("predict_many takes a list of requests. For a single one, use predict.")
        items = list(requests)
        if len(items) < _FEWEST_FOR_THREADS:
            return self._answer_chunk(items)
        # One chunk's Python runs beside another's kernels, which do not hold the GIL. So the first
        # is half as long, to put the threads out of step. They end here, so a process may fork.
        size = min(len(items) // 3 + 1, CHUNK)
        cuts = [0, *range(size // 2, len(items), size), len(items)]
        chunks = [items[start:end] for start, end in pairwise(cuts)]
        with ThreadPoolExecutor(2) as pool:
            return list(chain.from_iterable(pool.map(self._answer_chunk, chunks)))

    def _answer_chunk(self, chunk: list[Request]) -> list[Prediction | Failure]:
        return self._answer_together(chunk, PredictRequest, self._predictions)

    def _predictions(self, queries: list[Query], reduced: Queries) -> list[Prediction]:
        return write_replies(queries, solve(queries, reduced, self.model), self.model)

    def structures(
        self,
        formula: FormulaLike,
        *,
        count: SupportsIndex = 5,
        crystal_system: str | None = None,
        space_group: SupportsIndex | str | None = None,
        z: SupportsIndex | Literal["auto"] | None = None,
        target: Target | None = None,
    ) -> Structures:
        """Up to `count` (at most 50) starting structures, most probable first, for pymatgen.

        The other arguments are those of `predict`. Each structure's `properties` hold its
        `probability` and `space_group`. The list is empty where no structure type fits.
        """
        fields = {"crystal_system": crystal_system, "space_group": space_group, "z": z}
        request = {"formula": formula, "count": count, "target": target, **fields}
        [found] = self._find_structures(*self._read_one(request, StructuresRequest))
        return list(map(to_pymatgen, found))

    def answer_structures(self, request: Request) -> StructuresReply:
        """The reply of `POST /structures`, for a formula or a mapping of that route's fields."""
        [reply] = self._structure_replies(*self._read_one(request, StructuresRequest))
        return reply

    def answer_structures_together(self, few: list[Request]) -> list[StructuresReply | Failure]:
        """As `answer_structures` for each, but faster. One that is refused gets an `error`."""
        return self._answer_together(few, StructuresRequest, self._structure_replies)

    def _structure_replies(self, queries: list[Query], reduced: Queries) -> list[StructuresReply]:
        found = zip(queries, self._find_structures(queries, reduced), strict=True)
        return [write_structures(query, own, self.model) for query, own in found]

    def _find_structures(
        self, queries: list[Query], reduced: Queries
    ) -> list[list[FoundStructure]]:
        found = zip(queries, find_structures(queries, reduced, self.model), strict=True)
        return [calibrate_structures(query, own, self.model) for query, own in found]

    def _read_one(
        self, request: Request, kind: type[CrystalRequest]
    ) -> tuple[list[Query], Queries]:
        queries, reduced, refusals = read_queries([request], self.model, kind)
        if not reduced:
            raise refusals[0]
        return queries, reduced

    def _answer_together[Reply](
        self,
        requests: list[Request],
        kind: type[CrystalRequest],
        answer: Callable[[list[Query], Queries], list[Reply]],
    ) -> list[Reply | Failure]:
        queries, reduced, refusals = read_queries(requests, self.model, kind)
        replies: list[Reply | Failure] = [*answer(queries, reduced)] if reduced else []
        for place in sorted(refusals):
            replies.insert(place, write_failure(requests[place], refusals[place]))
        return replies
