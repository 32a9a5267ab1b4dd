"""Which fits the paper's tables need, and a resumable way to run them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from tqdm import tqdm

from mlattice_train.paper import published
from mlattice_train.paper.features import FULL_SET, feature_sets
from mlattice_train.paper.learners import FOREST, fit_predict, learner

TEST_SHARE = 0.2
FEWEST_CELLS = 15
"""A crystal system with fewer cells is left out: R² needs a few test rows."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One fit. `train` and `test` are row numbers; `column` names the target in the table."""

    key: tuple[str, ...]
    column: str
    train: np.ndarray
    test: np.ndarray
    seed: int
    learner: str = FOREST
    features: str = FULL_SET


@dataclass(frozen=True)
class Outcome:
    """A trial with its true and predicted values."""

    trial: Trial
    true: np.ndarray
    predicted: np.ndarray
    importances: np.ndarray | None


def random_split(rows: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The paper's 80/20 split by row, which puts polymorphs on both sides."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    cut = round(len(rows) * TEST_SHARE)
    return np.sort(shuffled[cut:]), np.sort(shuffled[:cut])


def paper_trials(table: pd.DataFrame, repeats: int, cubic_repeats: int) -> Iterator[Trial]:
    """The fits behind the published tables, a whole repeat at a time."""
    groups = table.groupby("crystal_system").indices
    rows = {system: found for system, found in groups.items() if len(found) >= FEWEST_CELLS}
    key: tuple[str, ...]
    for seed in range(max(repeats, cubic_repeats)):
        splits = {system: random_split(found, seed) for system, found in rows.items()}
        for system, target in published.R2_BY_SYSTEM:
            if system in splits and seed < (cubic_repeats if system == "cubic" else repeats):
                train, test = splits[system]
                key = ("system", system, target)
                yield Trial(key=key, column=f"paper_{target}", train=train, test=test, seed=seed)
        for features, name in published.LEARNERS:
            if "cubic" in splits and seed < (cubic_repeats if name == FOREST else repeats):
                train, test = splits["cubic"]
                yield Trial(
                    key=("learner", features, name),
                    column="paper_a",
                    train=train,
                    test=test,
                    seed=seed,
                    learner=name,
                    features=features,
                )
        for system, added in published.OTHER_SYSTEMS:
            if seed < repeats and {system, *added} <= splits.keys():
                train, test = splits[system]
                train = np.concatenate([train, *(rows[other] for other in added)])
                key = ("others", system, *added)
                yield Trial(key=key, column="paper_a", train=train, test=test, seed=seed)


def recipe_trials(
    table: pd.DataFrame, train: np.ndarray, test: np.ndarray, seed: int
) -> Iterator[Trial]:
    """The paper's forests on the benchmark's cells, for the head-to-head."""
    systems = table["crystal_system"].to_numpy()
    for system, target in published.R2_BY_SYSTEM:
        own_train, own_test = train[systems[train] == system], test[systems[test] == system]
        if len(own_train) and len(own_test):
            key = ("recipe", system, target)
            yield Trial(key=key, column=target, train=own_train, test=own_test, seed=seed)


def run(
    trials: Sequence[Trial], table: pd.DataFrame, features: pd.DataFrame, memory: Memory, jobs: int
) -> list[Outcome]:
    """Fit every trial. Each is cached by its data and settings, so a second run resumes."""
    sets = feature_sets(list(features.columns))
    matrices = {name: features[columns].to_numpy() for name, columns in sets.items()}
    cached = delayed(memory.cache(fit_predict))

    def task(trial: Trial) -> object:
        x, y = matrices[trial.features], table[trial.column].to_numpy(np.float32)
        estimator = learner(trial.learner, x.shape[1], trial.seed)
        return cached(estimator, x[trial.train], y[trial.train], x[trial.test])

    parallel = Parallel(jobs, return_as="generator", batch_size=1, max_nbytes=None)
    results = tqdm(parallel(map(task, trials)), "paper's fits", len(trials), disable=None)
    return [
        Outcome(trial, table[trial.column].to_numpy()[trial.test], *result)
        for result, trial in zip(results, trials, strict=True)
    ]
