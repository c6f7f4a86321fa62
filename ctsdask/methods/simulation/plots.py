"""The figure of the simulation experiment."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ctsdask.report.style import BLUE, VERMILION, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def experiment(result: xr.Dataset) -> Figure:
    """The validation RMSE and r of every run of ``simulate_experiment``, by scenario and kind of clock.

    Parameters
    ----------
    result
        A result of ``simulate_experiment``.

    Examples
    --------
    >>> figure = cts.plots.experiment(cts.simulate_experiment(runs=1, scenarios="i", cpgs=300))
    """
    figure, both = panels(2, size=(4.2, 3.2))
    scenarios = result.indexes["scenario"]
    spread = np.linspace(-0.1, 0.1, result.sizes["run"] + 2)[1:-1]
    for axes, measure, label in zip(both, ("rmse", "r"), ("RMSE (years)", "Pearson r"), strict=True):
        for kind, side, colour in zip(result.indexes["kind"], (-0.18, 0.18), (BLUE, VERMILION), strict=True):
            runs, places = result[measure].sel(kind=kind).to_pandas(), np.arange(len(scenarios)) + side
            axes.scatter(places[:, None] + spread, runs, s=7, color=colour, alpha=0.6, linewidths=0, label=kind)
            axes.hlines(runs.T.median(), places - 0.15, places + 0.15, color="black", linewidth=1.2)
        axes.set_xticks(range(len(scenarios)), scenarios)
        axes.set(xlabel="scenario", ylabel=f"validation {label}")
    both[0].set_ylim(bottom=0)
    both[0].legend(frameon=False, fontsize=9, markerscale=2, loc="lower center", ncols=2)
    return figure
