"""The reproduction's tables, in Markdown, with the published value beside ours."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from mlattice_train.answers import MEASURES
from mlattice_train.paper import published
from mlattice_train.paper.comparison import Comparison, entries
from mlattice_train.paper.trials import Outcome
from mlattice_train.scoring import Scores, cell_errors

METHODS = ("recipe", "mlattice")
type Splits = dict[str, list[Comparison]]
_SIGNS = {"alpha": "α", "beta": "β", "gamma": "γ", "volume": "V"}
_OVERALL = {
    "median_edge_error_percent": "Median edge error, %",
    "mean_edge_error_angstrom": "Mean absolute edge error, Å",
    "hits_percent": "Hits, %",
    "mean_volume_error_percent": "Mean volume error, %",
}


def _markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f}" + (
        f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    )


def _by_key(outcomes: list[Outcome], kind: str) -> dict[tuple[str, ...], list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        if outcome.trial.key[0] == kind:
            groups[outcome.trial.key[1:]].append(outcome)
    return groups


def _r2(runs: list[Outcome]) -> str:
    return _spread([r2_score(run.true, run.predicted) for run in runs])


def by_system(outcomes: list[Outcome]) -> str:
    """R² of each system's forests."""
    rows = [
        (
            system,
            _SIGNS.get(name, name),
            f"{published.R2_BY_SYSTEM[system, name]:.3f}",
            _r2(runs),
            len(runs),
        )
        for (system, name), runs in _by_key(outcomes, "system").items()
    ]
    return _markdown(["System", "Target", "Published R²", "Reproduced R²", "Splits"], rows)


def learners(outcomes: list[Outcome]) -> str:
    """Each learner on each feature set, for cubic a."""
    rows = []
    for (features, name), runs in _by_key(outcomes, "learner").items():
        metrics = (r2_score, mean_absolute_error, root_mean_squared_error)
        cells = [
            f"{_spread([metric(run.true, run.predicted) for run in runs])} ({value:.3f})"
            for metric, value in zip(metrics, published.LEARNERS[features, name], strict=True)
        ]
        rows.append((features, name, *cells, len(runs)))
    return _markdown(["Features", "Learner", "R²", "MAE, Å", "RMSE, Å", "Splits"], rows)


def other_systems(outcomes: list[Outcome]) -> str:
    """R² of a, with other systems' cells in the training set."""
    rows = [
        (
            system,
            ", ".join(added),
            f"{published.OTHER_SYSTEMS[system, tuple(added)]:.3f}",
            _r2(runs),
            len(runs),
        )
        for (system, *added), runs in _by_key(outcomes, "others").items()
    ]
    return _markdown(["Tested on", "Added", "Published R²", "Reproduced R²", "Splits"], rows)


def _figures(values: Sequence[float], digits: int, *, higher_wins: bool) -> list[str]:
    """The recipe's figure and, if it is there, mlattice's, which is marked where it loses."""
    recipe = values[0]
    return [
        f"**{value:.{digits}f} (loses)**"
        if (value < recipe if higher_wins else value > recipe)
        else f"{value:.{digits}f}"
        for value in values
    ]


def _digits(name: str) -> int:
    return 3 if "angstrom" in name else 2


def overall(splits: Splits, methods: Sequence[str]) -> str:
    """The benchmark's four figures, for each kind of split and each of the `methods`."""
    rows = [[label] for label in _OVERALL.values()]
    for comparisons in splits.values():
        scores = [[cell_errors(getattr(d, side), d.true) for d in comparisons] for side in methods]
        for row, name in zip(rows, _OVERALL, strict=True):
            means = [float(np.mean([run[name] for run in runs])) for runs in scores]
            row += _figures(means, _digits(name), higher_wins="hits" in name)
    return _markdown(["", *(f"{split}: {side}" for split in splits for side in methods)], rows)


def by_parameter(splits: Splits, methods: Sequence[str]) -> str:
    """R² and mean absolute error of the `methods`, for each system and free parameter."""
    metrics = {"R²": r2_score, "MAE": mean_absolute_error}
    rows = []
    for system, system_name, name in entries():
        column, figures = MEASURES.index(name), []
        for comparisons, metric in product(splits.values(), metrics.values()):
            runs = [(d, own) for d in comparisons if (own := d.systems == system).sum() > 1]
            scores = [
                [metric(d.true[own, column], getattr(d, side)[own, column]) for d, own in runs]
                for side in methods
            ]
            figures += (
                _figures(np.mean(scores, axis=1).tolist(), 3, higher_wins=metric is r2_score)
                if runs
                else [""] * len(methods)
            )
        if any(figures):
            rows.append([system_name, _SIGNS.get(name, name), *figures])
    titles = [
        f"{metric}, {side if len(methods) > 1 else split.lower()}"
        for split, metric, side in product(splits, metrics, methods)
    ]
    return _markdown(["System", "Target", *titles], rows)


def measured(scores: Scores) -> str:
    """mlattice's errors on measured cells, in all and for each kind of compound."""
    rows = [
        [given, kind, f"{own['cells']:,}", *(f"{own[name]:.{_digits(name)}f}" for name in _OVERALL)]
        for given in ("system", "group")
        if "cells" in (task := scores.get(f"measured_{given}_given", {}))
        for kind, own in ({"all": task} | task["by_kind"]).items()
    ]
    if not rows:
        return "Not scored: give a table of measured cells too, with train and test rows."
    return _markdown(["Given", "Compounds", "Cells", *_OVERALL.values()], rows)
