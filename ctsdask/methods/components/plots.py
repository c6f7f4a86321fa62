"""The figures of principal components."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.kinds.cohort import choose_column, sample_sheet
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.style import BLUE, COLOURS, GREY, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COLUMNS, _MOST_COMPONENTS, _MOST_PANELS, _MOST_NAMED = 30, 20, 3, 5


def _beyond_chance(components: xr.Dataset) -> pd.DataFrame:
    """sheet_column × component: R² where p passes Bonferroni's limit for the whole table, else NaN."""
    if "variance_share" not in components:
        raise InputError("This figure is of a result of pca.")
    r2, p = (pd.DataFrame(components[name].to_pandas()) for name in ("r2", "p"))
    return r2.where(p * p.size < SIGNIFICANT)


def linked_columns(components: xr.Dataset, component: str) -> dict[str, float]:
    """The columns that go with it beyond chance, with their R², from the greatest down."""
    linked = _beyond_chance(components)[component].dropna().sort_values(ascending=False)
    return {str(name): r2 for name, r2 in linked.items()}


def component_associations(components: xr.Dataset) -> Figure:
    """A heat map of each principal component's R² with each column of the sample sheet, and each fraction.

    Parameters
    ----------
    components
        A result of ``pca``. The first 20 components are drawn, and the 30 columns that go with them most.

    Examples
    --------
    >>> figure = cts.plots.component_associations(cts.pca(cts.simulate(300, 80)))
    """
    marked = _beyond_chance(components).iloc[:, :_MOST_COMPONENTS]
    if marked.empty:
        raise InputError("The sample sheet has no column that the components could be tested against.")
    r2 = pd.DataFrame(components["r2"].to_pandas())[marked.columns]
    r2 = r2.loc[r2.max(axis=1).nlargest(_MOST_COLUMNS).index]
    figure, (axes,) = panels(size=(3.2 + 0.45 * r2.shape[1], 1.3 + 0.27 * max(len(r2), 3)))
    figure.colorbar(axes.imshow(r2, cmap="Blues", vmin=0, vmax=1, aspect="auto"), label="R²")
    for (row, column), value in np.ndenumerate(marked.loc[r2.index].to_numpy()):
        if not np.isnan(value):
            colour = "white" if value > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7.5, color=colour)
    shares = zip(r2, components["variance_share"].values, strict=False)
    axes.set_xticks(range(r2.shape[1]), [f"{name}\n{share:.1%}" for name, share in shares], fontsize=7.5)
    axes.set_yticks(range(len(r2)), [literal(name, 28) for name in r2.index])
    axes.set_xlabel("Component, and its share of the variance")
    return figure


def component_scores(components: xr.Dataset, *, colour: str | None = None) -> Figure:
    """Scatter plots of the samples in the first six principal components, with the outliers ringed.

    Parameters
    ----------
    components
        A result of ``pca``.
    colour
        A column of the sample sheet. By default each panel takes the one that goes with its components most.

    Examples
    --------
    >>> figure = cts.plots.component_scores(cts.pca(cts.simulate(300, 80)), colour="sex")
    """
    linked, sheet = _beyond_chance(components), sample_sheet(components)
    scores = pd.DataFrame(components["pc_score"].to_pandas()).assign(isolation=components["isolation"].values)
    names = list(components.indexes["component"])
    labels = {name: f"{name} ({share:.1%})" for name, share in components["variance_share"].to_series().items()}
    pairs = list(zip(names[::2], names[1::2], strict=False))[:_MOST_PANELS] or [(names[0], "isolation")]
    far = scores[components["outlier"].values.astype(bool)].sort_values("isolation", ascending=False)
    figure, grid = panels(len(pairs), size=(3.6, 3.6))
    for axes, (x, y) in zip(grid, pairs, strict=True):
        closest = linked.filter([x, y]).max(axis=1).filter(list(sheet)).dropna().nlargest(1).index
        column = choose_column(sheet, colour) if colour else next(iter(closest), None)
        _scatter(axes, scores[x].to_numpy(), scores[y].to_numpy(), None if column is None else sheet[column])
        axes.scatter(far[x], far[y], s=70, facecolors="none", edgecolors="black", linewidths=0.8)
        for sample, row in far.head(_MOST_NAMED).iterrows():
            axes.annotate(literal(sample, 20), (row[x], row[y]), (5, 5), textcoords="offset points", fontsize=7)
        axes.set(xlabel=labels[x], ylabel=labels.get(y, "Isolation"))
    return figure


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, column: pd.Series | None) -> None:
    size = float(np.clip(3000 / len(x), 3, 18))
    if column is None:
        axes.scatter(x, y, s=size, color=BLUE, linewidths=0)
        return
    levels, numbers = as_levels(column), as_numbers(column)
    names, unknown = sorted(levels.dropna().unique()), levels.isna().to_numpy()
    axes.scatter(x[unknown], y[unknown], s=size, color=GREY, linewidths=0)
    axes.set_title(f"By {literal(column.name, 30)}", fontsize=10, loc="left")
    if len(names) <= len(COLOURS):
        groups = ((levels == name).to_numpy() for name in names)
        drawn = [
            axes.scatter(x[own], y[own], s=size, color=c, linewidths=0) for own, c in zip(groups, COLOURS, strict=False)
        ]
        axes.legend(drawn, [literal(name, 14) for name in names], fontsize=7, handletextpad=0, framealpha=0.6)
    elif 2 * numbers.count() > levels.count():
        axes.figure.colorbar(axes.scatter(x, y, s=size, c=numbers, linewidths=0)).ax.tick_params(labelsize=8)
    else:  # Too many levels for a legend, so the colours repeat.
        codes = pd.factorize(levels)[0][~unknown]
        axes.scatter(x[~unknown], y[~unknown], s=size, c=codes % 20, cmap="tab20", vmin=0, vmax=19, linewidths=0)
