"""The figure of cell fractions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from ctsdask.report.style import BLUE, GREY, literal, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cell_fractions(fractions: xr.Dataset | Mapping[str, xr.Dataset]) -> Figure:
    """Box plots of the result of ``deconvolve``; of a dict of several cohorts' results, a panel a cell type.

    Parameters
    ----------
    fractions
        A result of ``deconvolve`` or ``merge_types``, or a dict of them by cohort.

    Examples
    --------
    >>> cohort = cts.simulate(300, 80)
    >>> figure = cts.plots.cell_fractions(cts.deconvolve(cohort, reference=cts.true_reference(cohort)))
    """
    cohorts = {"": fractions} if isinstance(fractions, xr.Dataset) else fractions
    tables = {name: pd.DataFrame(each["fraction"].to_pandas()).dropna() for name, each in cohorts.items()}
    if len(tables) == 1:
        groups = {"": dict(next(iter(tables.values())).items())}
    else:
        types = dict.fromkeys(kind for table in tables.values() for kind in table)
        groups = {
            kind: {name: table.get(kind, pd.Series(dtype=float)) for name, table in tables.items()} for kind in types
        }
    rows = len(next(iter(groups.values())))
    size = (5.5 if len(groups) == 1 else 3.2, 1.1 + 0.24 * rows)
    figure, grid = panels(len(groups), size=size, sharey=True)
    for axes, (title, boxes) in zip(grid, groups.items(), strict=True):
        axes.boxplot(
            list(boxes.values()),
            orientation="horizontal",
            widths=0.6,
            patch_artist=True,
            boxprops={"facecolor": "#CCE3F0", "edgecolor": BLUE},
            medianprops={"color": "black"},
            flierprops={"markersize": 2.5, "markerfacecolor": GREY, "markeredgewidth": 0},
            manage_ticks=False,
        )
        axes.set_yticks(range(1, rows + 1), [literal(name, 24) for name in boxes])
        axes.set_title(literal(title), fontsize=10, loc="left")
        axes.set(xlabel="Fraction of the cells", ylim=(rows + 0.6, 0.4))
    return figure
