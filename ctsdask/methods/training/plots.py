"""The figure of the choice of λ."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ctsdask.catalog.clocks import ClockLike, load_clock
from ctsdask.core.errors import InputError
from ctsdask.report.style import BLUE, GREY, VERMILION, literal, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def tuning_curve(clock: ClockLike) -> Figure:
    """A trained clock's tuning error and count of CpGs at each λ, with the chosen one marked.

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
