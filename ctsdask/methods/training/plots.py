"""The figure of the choice of λ, and of the accuracy in each fold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ctsdask.catalog.clocks import ClockLike, load_clock
from ctsdask.core.errors import InputError
from ctsdask.methods.training.record import fold_column, fold_table
from ctsdask.report.style import BLUE, GREY, VERMILION, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def tuning_curve(clock: ClockLike) -> Figure:
    """A trained clock's tuning error and count of CpGs at each λ, with the chosen one marked.

    Where a column named the folds, as with ``folds="cohort"``, the accuracy in each stands beside them.

    Parameters
    ----------
    clock
        A clock from ``train``, or its file.

    Examples
    --------
    >>> figure = cts.plots.tuning_curve(cts.train(cts.simulate(300, 80), features="all"))
    """
    clock = load_clock(clock)
    if not (clock.accuracy and "path" in clock.accuracy):
        raise InputError(f"{clock.name} has no record of how its λ was chosen. Only clocks from train do.")
    path, best, column = clock.accuracy["path"], clock.accuracy["lambda"], fold_column(clock)
    columns = 2 if column else 1
    height = max(2.2, 0.22 * len(fold_table(clock))) if column else 2.2
    figure, grid = panels(2 * columns, columns=columns, size=(4.8, height))
    error, size = grid[::columns]
    unit = " (years)" if clock.is_age else ""
    for axes, values, label in ((error, path["rmse"], f"tuning RMSE{unit}"), (size, path["cpgs"], "CpGs")):
        axes.plot(path["lambda"], values, color=BLUE)
        axes.plot(best, values[path["lambda"].index(best)], "o", color=VERMILION)
        axes.axvline(best, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xscale="log", ylabel=label, ylim=(0, None))
    error.set_title(f"{literal(clock.name)}\nby {literal(clock.accuracy['method'], 50)}", fontsize=10)
    size.set_xlabel("λ")
    if column:
        _draw_folds(fold_table(clock), grid[1], grid[3], unit)
        grid[1].set_title(f"each held-out {literal(column)}", fontsize=10)
    return figure


def _draw_folds(table: pd.DataFrame, errors: Axes, skill: Axes, unit: str) -> None:
    places = np.arange(len(table))
    errors.barh(places, table["rmse"], 0.6, color=BLUE, label="RMSE")
    errors.plot(table["baseline_rmse"], places, "|", color=GREY, markersize=10, markeredgewidth=2, label="with no CpG")
    if "bias" in table:
        errors.plot(table["bias"], places, "D", color=VERMILION, markersize=4, label="bias")
    errors.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    errors.set_xlabel(f"error{unit}")
    measure, chance = ("auc", 0.5) if "auc" in table else ("r", 0)
    skill.plot(table[measure].astype(float), places, "o", color=BLUE, clip_on=False)
    skill.axvline(chance, color=GREY, linewidth=0.8, linestyle=":")
    skill.set(xlabel="AUC" if chance else "r", xlim=(None, 1))
    labels = [f"{literal(name, 24)} (n = {count:,})" for name, count in table["samples"].items()]
    for axes in (errors, skill):
        axes.set_yticks(places, labels)
        axes.set_ylim(len(table) - 0.5, -0.5)
