"""Figures of training: the choice of λ, and the simulation experiment."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ctsdask.catalog.clocks import ClockLike, load_clock
from ctsdask.core.errors import InputError
from ctsdask.report.plots.style import BLUE, GREY, VERMILION, literal, panels


def tuning_curve(clock: ClockLike) -> Figure:
    """A trained clock's tuning error and count of CpGs at each λ, with the chosen one marked."""
    clock = load_clock(clock)
    if not (clock.accuracy and "path" in clock.accuracy):
        raise InputError(f"{clock.name} has no record of how its λ was chosen. Only clocks from train do.")
    path, best = clock.accuracy["path"], clock.accuracy["lambda"]
    figure, (error, size) = panels(2, columns=1, size=(4.8, 2.2), sharex=True)
    for axes, values, label in ((error, path["rmse"], "tuning RMSE (years)"), (size, path["cpgs"], "CpGs")):
        axes.plot(path["lambda"], values, color=BLUE)
        axes.plot(best, values[path["lambda"].index(best)], "o", color=VERMILION)
        axes.axvline(best, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xscale="log", ylabel=label, ylim=(0, None))
    error.set_title(f"{literal(clock.name)}\nby {literal(clock.accuracy['method'], 50)}", fontsize=10)
    size.set_xlabel("λ")
    return figure


def experiment(result: xr.Dataset) -> Figure:
    """The validation RMSE and r of every run of ``simulate_experiment``, by scenario and kind of clock."""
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
