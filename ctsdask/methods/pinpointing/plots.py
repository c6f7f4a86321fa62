"""The figure of which patterns of cell types occur."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.report.style import BLUE, GREY, SKY, literal, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 15


def patterns(pinpointed: xr.Dataset) -> Figure:
    """The commonest patterns of cell types: how many CpGs are estimated to have each, and how many were found with it.

    Parameters
    ----------
    pinpointed
        A result of ``pinpoint``. Of one with several groups or terms, choose one with ``sel``.

    Examples
    --------
    >>> cohort = cts.simulate(2000, 200)
    >>> figure = cts.plots.patterns(cts.pinpoint(cts.celldmc(cohort, phenotype="age", fractions=cohort["fraction"])))
    """
    if "in_pattern" not in pinpointed:
        raise InputError("This figure is of a result of pinpoint.")
    result = pinpointed.squeeze([dim for dim in ("cohort", "term") if pinpointed.sizes.get(dim) == 1])
    if several := [dim for dim in result["share"].dims if dim != "pattern"]:
        raise InputError(f"This result has more than one {several[0]}. Choose one: result.sel({several[0]}=NAME).")
    estimated, found = result["share"].values * tested_cpgs(result), result["found"].values
    shown = np.argsort(-np.maximum(estimated, found), kind="stable")[:_SHOWN]
    members, types = result["in_pattern"].values[shown] == 1, result.indexes["cell_type"]

    figure, (bars, dots) = panels(2, columns=1, size=(6.4, 1.3 + 0.11 * len(types)), sharex=True)
    dots.get_subplotspec().get_gridspec().set_height_ratios([2.4, 0.22 * len(types)])  # type: ignore[union-attr]
    places = np.arange(len(shown))
    bars.bar(places - 0.2, estimated[shown], 0.4, color=SKY, label="estimated to change in just these types")
    bars.bar(places + 0.2, found[shown], 0.4, color=BLUE, label="with hits in just these types")
    bars.set(ylabel="CpGs", xticks=[], ylim=(0, 1.3 * max(estimated.max(), found.max(), 1)))
    bars.legend(frameon=False, fontsize=9)
    for place, rows in enumerate(members):
        dots.plot(np.full(rows.sum(), place), np.flatnonzero(rows), color="black", marker="o", linewidth=1)
    dots.plot(*np.nonzero(~members), linestyle="", marker="o", color=GREY, alpha=0.25, zorder=1)
    dots.set_yticks(range(len(types)), [literal(name, 22) for name in types])
    dots.set_ylim(len(types) - 0.5, -0.5)
    dots.spines[:].set_visible(False)
    dots.tick_params(length=0)
    return figure


def tested_cpgs(result: xr.Dataset) -> int:
    return int(result["lfsr"].count("cpg").max())
