"""The paper's figures, and its recipe against mlattice."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice_train.paper.comparison import Comparison
from mlattice_train.paper.trials import Outcome

_BLUE, _GREY = "#0b6e7f", "#9aa5a9"


def _panels(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    figure = Figure(size, dpi=90, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def edge_histograms(table: pd.DataFrame, path: Path) -> None:
    """How long a, b and c are, over all cells."""
    figure, axes = _panels(1, 3, (9, 2.6))
    for panel, edge in zip(axes, "abc", strict=True):
        panel.hist(table[f"paper_{edge}"], np.arange(0, 40.1, 0.5), color=_BLUE)
        panel.set(xlabel=f"{edge} / Å (up to 40)", ylabel="cells")
    figure.savefig(path)


def parity(outcomes: Sequence[Outcome], path: Path) -> None:
    """Predicted against true a, for each system's first split."""
    figure, axes = _panels(2, 4, (10, 5.2))
    shown = [o for o in outcomes if o.trial.key[::2] == ("system", "a") and o.trial.seed == 0]
    for panel, outcome in zip(axes, shown, strict=False):
        limits = (0, float(np.quantile(outcome.true, 0.998)) * 1.1)
        panel.plot(limits, limits, color=_GREY, linewidth=1, zorder=0)
        panel.scatter(outcome.true, outcome.predicted, 3, _BLUE, alpha=0.3, linewidths=0)
        panel.set(title=outcome.trial.key[1], xlim=limits, ylim=limits)
        panel.set(xlabel="true a / Å", ylabel="predicted a / Å")
    for panel in axes[len(shown) :]:
        panel.remove()
    figure.savefig(path)


def edge_by_atoms(table: pd.DataFrame, path: Path) -> None:
    """Cubic a against the number of atoms in the cell."""
    figure, [panel] = _panels(1, 1, (5.5, 3.4))
    cubic = table[table["crystal_system"] == "cubic"]
    panel.scatter(cubic["n_atoms"], cubic["paper_a"], 4, _BLUE, alpha=0.3, linewidths=0)
    panel.set(xscale="log", xlabel="atoms in the cubic cell", ylabel="a / Å")
    figure.savefig(path)


def importances(outcomes: Sequence[Outcome], names: Sequence[str], path: Path) -> None:
    """The twenty features that the forest for cubic a relies on most."""
    figure, [panel] = _panels(1, 1, (6.5, 4.8))
    runs = [o.importances for o in outcomes if o.trial.key == ("system", "cubic", "a")]
    if runs:
        top = pd.DataFrame(runs, columns=list(names)).mean().nlargest(20)[::-1]
        panel.barh(top.index.str.removeprefix("MagpieData "), top, color=_BLUE)
    panel.set(xscale="log", xlabel="share of the decrease in impurity (log scale)")
    figure.savefig(path)


def head_to_head(comparison: Comparison, path: Path) -> None:
    """The edge errors of both methods: overall, and each system's median."""
    figure, (left, right) = _panels(1, 2, (10, 3.6))
    systems = np.unique(comparison.systems)
    sides = [
        ("paper's recipe", comparison.recipe, _GREY, 0.2),
        ("mlattice", comparison.mlattice, _BLUE, -0.2),
    ]
    for label, cells, colour, shift in sides:
        errors = 100 * np.abs(cells[:, :3] / comparison.true[:, :3] - 1)
        limits = np.geomspace(0.1, 100, 200)
        within = 100 * np.searchsorted(np.sort(errors.ravel()), limits) / errors.size
        left.plot(limits, within, color=colour, linewidth=2, label=label)
        medians = [np.median(errors[comparison.systems == system]) for system in systems]
        bars = right.barh(np.arange(len(systems)) + shift, medians, 0.4, color=colour)
        right.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    left.set(xscale="log", xlabel="edge error / %", ylabel="edges within that error / %")
    left.xaxis.set_major_formatter("{x:g}")
    left.legend(frameon=False)
    right.set_yticks(range(len(systems)), [SYSTEM_NAMES[system] for system in systems])
    right.set(xlabel="median edge error / %")
    figure.savefig(path)
