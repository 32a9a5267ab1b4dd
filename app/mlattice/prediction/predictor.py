"""The one way from a request to a reply. Routes, commands and scoring all go through it."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsFloat, SupportsIndex, TypeAlias

from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal import wyckoff
from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.errors import RefusalError
from mlattice.model import store
from mlattice.model.model import Model
from mlattice.prediction.candidates import find_candidates
from mlattice.prediction.estimate import Estimator
from mlattice.prediction.query import Query, read_query
from mlattice.prediction.reply import write_failure, write_reply
from mlattice.prediction.symmetry import infer_symmetry
from mlattice.schemas import Failure, Prediction, PredictRequest

if TYPE_CHECKING:
    from pymatgen.core import Composition

Request: TypeAlias = "str | Composition | Mapping[str, Any] | PredictRequest"
"""A formula alone, or the arguments of `Predictor.predict` by name."""

CHUNK = 64
"""How many requests of a batch go through the steps together."""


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
            wyckoff.fits(1, [1], 1)  # Numba's first call is slow: make it while the files unpack
            return cls(model.result())

    @property
    def elements(self) -> list[str]:
        """The symbols of the elements that the model has training data for."""
        return [SYMBOL[number] for number in sorted(self.model.known_elements)]

    def warm_up(self) -> None:
        """Run every compiled function once, so that no request waits for one."""
        solid_solution = "".join(f"{symbol}0.5" for symbol in self.elements[-4:])
        system = SYSTEM_NAMES[min(self.model.forests)]
        for formula in (self.elements[0], solid_solution):
            self.predict(formula, top_k=2)
            self.predict(formula, top_k=2, crystal_system=system, z=1)

    def predict(
        self,
        formula: "str | Composition",
        *,
        crystal_system: str | None = None,
        space_group: SupportsIndex | str | None = None,
        z: SupportsIndex | Literal["auto"] | None = None,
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
                "top_k": top_k,
                "confidence": confidence,
            }
        )

    def answer(self, request: Request) -> Prediction:
        """Answer one item of the kind that `predict_many` takes, or raise `RefusalError`."""
        [reply] = self._predict([read_query(request, self.model)])
        return reply

    def predict_many(self, requests: Iterable[Request]) -> list[Prediction | Failure]:
        """Answer each formula, or mapping of `predict`'s arguments, in order.

        A request that is refused gets its `formula` and an `error`, and stops no other.
        """
        if isinstance(requests, str | Mapping):
            raise TypeError("predict_many takes a list of requests. For a single one, use predict.")
        results: list[Prediction | Failure] = []
        remaining = iter(requests)
        while chunk := list(islice(remaining, CHUNK)):
            readings = [self._read(request) for request in chunk]
            replies = iter(self._predict([one for one in readings if isinstance(one, Query)]))
            results += [next(replies) if isinstance(one, Query) else one for one in readings]
        return results

    def _read(self, request: Request) -> Query | Failure:
        try:
            return read_query(request, self.model)
        except RefusalError as refusal:
            return write_failure(request, refusal)

    def _predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Take all queries through one step before the next, whose tables then stay in the cache.

        Nothing is refused from here on.
        """
        model = self.model
        symmetries = [infer_symmetry(query, model) for query in queries]
        estimators = [
            Estimator(query, symmetry.system, symmetry.z, model)
            for query, symmetry in zip(queries, symmetries, strict=True)
        ]
        estimates = [estimator.estimate() for estimator in estimators]
        candidates = [
            find_candidates(query, symmetry, estimator, model)
            for query, symmetry, estimator in zip(queries, symmetries, estimators, strict=True)
        ]
        return [
            write_reply(query, symmetry, estimate, found, model)
            for query, symmetry, estimate, found in zip(
                queries, symmetries, estimates, candidates, strict=True
            )
        ]
