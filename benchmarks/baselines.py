"""The two services that mlattice is timed against: the plain one, and a route that only echoes.

The plain one runs matminer's featurizers and four scikit-learn forests of 100 trees.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from pymatgen.core import Composition

from mlattice_train.paper.features import Counts, feature_row
from mlattice_train.paper.learners import FOREST, learner

TARGETS = ("a", "b", "c", "volume")
app = FastAPI()


class Request(BaseModel):
    """A `/predict` request."""

    formula: str
    crystal_system: str | None = None
    z: int = 1


def _features(requests: list[Request]) -> np.ndarray:
    cells: list[Counts] = [
        tuple((Composition(request.formula) * request.z).get_el_amt_dict().items())
        for request in requests
    ]
    return np.nan_to_num(np.array(list(map(feature_row, cells)), np.float32))


def fit(requests: list[dict[str, Any]], replies: list[Any], path: Path) -> None:
    """Fit the paper's forests. A small sample makes shallow trees, which favours them."""
    x = _features([Request(**request) for request in requests])
    forests = [
        learner(FOREST, x.shape[1], 0).fit(x, [r[name] for r in replies]) for name in TARGETS
    ]
    joblib.dump(forests, path)


@cache
def _forests() -> list[Any]:
    return joblib.load(os.environ["PLAIN_FORESTS"])


def predict(requests: list[Request]) -> list[dict[str, float]]:
    """The plain pipeline."""
    x = _features(requests)
    columns = [forest.predict(x).tolist() for forest in _forests()]
    return [dict(zip(TARGETS, row, strict=True)) for row in zip(*columns, strict=True)]


@app.post("/echo")
async def echo(request: Request) -> Request:
    """The ceiling for any FastAPI route on this server."""
    return request


@app.post("/plain")
def plain(request: Request) -> dict[str, float]:
    """One request through the plain pipeline."""
    return predict([request])[0]


@app.post("/plain/batch")
def plain_batch(batch: dict[str, list[Request]]) -> list[dict[str, float]]:
    """A batch through the plain pipeline."""
    return predict(batch["items"])


@app.get("/health")
async def health() -> None:
    """200 once the server is up."""
