"""The figure of regions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.kinds.description import describe
from ctsdask.report.section import p_text
from ctsdask.report.style import BLUE, GREY, SKY, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STRONGEST = 6


def region(result: xr.Dataset, number: int | Iterable[int] | None = None) -> Figure:
    """The effect at each CpG in and beside a region, with its 95% interval. The band is the region's own.

    Parameters
    ----------
    result
        A result of ``regions``.
    number
        The ``region`` to draw, or several; by default the six with the least p.

    Examples
    --------
    >>> cohort = cts.simulate(500, 100, dmct_share=0.3)
    >>> cohort = cohort.assign_coords(chromosome=("cpg", ["1"] * 500), position=("cpg", range(100, 50_100, 100)))
    >>> figure = cts.plots.region(cts.regions(cts.ewas(cohort, phenotype="age"), correlations=cohort), 1)
    """
    about = describe(result)
    if about.kind != "regions":
        raise InputError("This plot is of what regions returns.")
    known = result.indexes["region"]
    numbers = known[:_STRONGEST] if number is None else [*number] if isinstance(number, Iterable) else [number]
    if absent := [each for each in numbers if each not in known]:
        raise InputError(f"There is no region {absent[0]!r}. This result has {counted(len(known), 'region')}.")
    figure, grid = panels(max(len(numbers), 1), columns=2, size=(4.8, 2.6))
    if not len(numbers):
        grid[0].set_axis_off()
        grid[0].text(0.5, 0.5, "No region was found.", ha="center")
    for axes, each in zip(grid, numbers, strict=False):
        one = result.sel(region=each).isel(site=result["site_region"].values == each)
        _draw(axes, one)
        contrast = one["term"].item() if "term" in one.coords else about.contrast
        axes.set_ylabel(literal(", ".join(filter(None, [about.effect_name, contrast])), 34), fontsize=9)
    return figure


def _draw(axes: Axes, one: xr.Dataset) -> None:
    position, estimate, se, inside = (one[f"site_{name}"].values for name in ("position", "estimate", "se", "inside"))
    row = {name: one[name].item() for name in one.variables if not one[name].ndim}
    margin = 0.01 * np.ptp(position) + 1
    ends = [row["start"] - margin, row["end"] + margin]
    low, high = row["estimate"] + 1.96 * row["se"] * np.array([-1, 1])
    axes.fill_between(ends, low, high, color=SKY, alpha=0.3, linewidth=0)
    axes.plot(ends, [row["estimate"]] * 2, color=SKY, linewidth=1)
    axes.axhline(0, color=GREY, linewidth=0.8)
    for own, colour in ((inside.astype(bool), BLUE), (~inside.astype(bool), GREY)):
        axes.errorbar(
            position[own], estimate[own], 1.96 * se[own], fmt="o", color=colour, markersize=3.5, linewidth=0.8
        )
    names = [row[name] for name in ("genes", "cell_type", "cohort") if isinstance(row.get(name), str) and row[name]]
    said = f"{counted(row['cpgs'], 'CpG')}, {p_text(row['p'])}"
    axes.set_title(f"{literal(', '.join(names) or 'Region ' + str(row['region']), 32)}: {said}", fontsize=10)
    axes.set_xlabel(
        literal(f"Chromosome {row['chromosome']}" + (f" ({row['build']})" if "build" in row else "")), fontsize=9
    )
    axes.locator_params("x", nbins=3, integer=True)
    axes.xaxis.set_major_formatter("{x:,.0f}")
