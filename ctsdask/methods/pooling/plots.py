"""The forest plot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, choose
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import with_labels
from ctsdask.methods.clocks.marks import TRAINED
from ctsdask.report.section import interval
from ctsdask.report.style import BLUE, GREY, VERMILION, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 24


def forest(
    pooled: xr.Dataset,
    *,
    top: int = 6,
    cpg: Names = None,
    cell_type: Names = None,
    clock: Names = None,
    labels: dict[str, Names] | None = None,
) -> Figure:
    """Each cohort's effect and the pooled one, with 95% intervals and numbers, in a panel for each test of ``meta``.

    A row's n is the number of samples in that cohort's analysis, where that is known.

    Parameters
    ----------
    pooled
        A result of ``meta``.
    top
        Without ``cpg``, so many tests of CpGs are drawn: those with the least p.
    cpg, cell_type, clock
        The tests to draw, as ``cpg="cg16867657"`` or ``clock="neu-in,brain"``; by default up to 24.
    labels
        The same as a dict by dimension, such as ``{"clock": "neu-in"}``.

    Examples
    --------
    >>> tests = [cts.ewas(cts.simulate(300, 80, seed=seed), phenotype="age") for seed in (1, 2, 3)]
    >>> figure = cts.plots.forest(cts.meta(tests), cpg="cg00000003")
    """
    about = describe(pooled)
    if not about.pooled:
        raise InputError("A forest plot is of what meta returns.")
    dims = [str(dim) for dim in pooled["estimate"].dims if dim != "subgroup"]
    named = {"cpg": cpg, "cell_type": cell_type, "clock": clock}
    labels = {dim: names for dim, names in named.items() if names is not None} | (labels or {})
    for dim, names in labels.items():
        pooled = with_labels(pooled, choose(dim, dims, "dimension"), names)
    p = pooled["p"].isel(subgroup=0, missing_dims="ignore").values
    tests = np.flatnonzero(~np.isnan(p))
    most = top if "cpg" in dims and "cpg" not in labels else _MOST_PANELS
    if len(tests) > most:
        tests = tests[np.argsort(p.ravel()[tests])[:most]]
    if not len(tests):
        raise InputError("There is no pooled estimate to draw. Choose another test.")
    groups = pooled.sizes.get("subgroup", 1)
    height = 1.3 + 0.2 * (pooled.sizes["cohort"] + 2 * groups)
    figure, all_axes = panels(len(tests), columns=2, size=(4.8 if len(tests) > 1 else 6.4, height), sharey=True)
    variables = ("estimate", "ci_low", "ci_high", "p", "i2", "cohort_estimate", "cohort_se", "trained_on")
    drawn = pooled[[name for name in variables if name in pooled]]
    for axes, test in zip(all_axes, tests, strict=True):
        one = drawn.isel(dict(zip(dims, np.unravel_index(test, p.shape or (1,)), strict=False))).compute()
        _draw_forest(axes, one)
        whole = one.isel(subgroup=0, missing_dims="ignore")
        name = ", ".join(literal(one[dim].item(), 24) for dim in dims)
        axes.set_title(f"{name}\np = {whole['p'].item():.2g}, I² = {whole['i2'].item():.0%}", fontsize=10)
        outcome = {"beta": "β", "m": "M", "fraction": "fraction"}.get(about.scale or about.outcome or "", "effect")
        unit = one["unit"].item() if "unit" in one.coords else outcome
        words = (
            f"log hazard ratio per {unit}" if about.time else ", ".join(filter(None, [unit, describe(one).contrast]))
        )
        axes.set_xlabel(literal(words), fontsize=9)
    return figure


def _with_size(name: object, samples: float) -> str:
    return literal(name, 24) + (f" (n = {samples:,.0f})" if samples > 0 else "")


def _draw_forest(axes: Axes, one: xr.Dataset) -> None:
    estimate, se, names = one["cohort_estimate"].values, one["cohort_se"].values, one.indexes["cohort"]
    weight = np.nan_to_num((np.nanmin(se) / se) ** 2)
    trained = one["trained_on"].values > 0 if "trained_on" in one else np.zeros(len(names), bool)
    sections: list[tuple[Any, Any, str]] = [(np.arange(len(names)), one, "pooled")]
    if "subgroup" in one.dims:
        whole, *groups = one.indexes["subgroup"]
        sections = [(np.flatnonzero(one["cohort_subgroup"] == name), one.sel(subgroup=name), name) for name in groups]
        sections.append((np.arange(0), one.sel(subgroup=whole), "pooled"))
    sizes = one["samples"].values.astype(float) if "samples" in one.coords else np.full(len(names), np.nan)
    lines: list[tuple[float, str, str, str]] = []  # Each has its place, label, numbers and weight of type.
    top = 0.0
    for rows, pooled, label in sections:
        places = top + np.arange(len(rows))
        ends = [estimate[rows] + side * ndtri(0.975) * se[rows] for side in (-1, 1)]
        axes.hlines(places, *ends, color=BLUE, lw=1)
        axes.scatter(estimate[rows], places, s=8 + 40 * weight[rows], marker="s", color=BLUE, linewidths=0)
        for place in places[trained[rows]]:
            across = axes.get_yaxis_transform()
            axes.text(0.98, place, TRAINED, transform=across, ha="right", va="bottom", color=VERMILION, fontsize=8)
        low, middle, high = (pooled[name].item() for name in ("ci_low", "estimate", "ci_high"))
        top += len(rows)
        axes.fill([low, middle, high, middle], top + np.array([0, 0.4, 0, -0.4]), color=VERMILION)
        for place, row, *bounds in zip(places, rows, *ends, strict=True):
            lines.append((place, _with_size(names[row], sizes[row]), interval(estimate[row], *bounds), "normal"))
        total = sizes[rows].sum() if len(rows) else sizes.sum()
        lines.append((top, _with_size(label, total), interval(middle, low, high), "bold"))
        top += 1.6
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.set_yticks([line[0] for line in lines], [line[1] for line in lines])
    for text, (*_, font) in zip(axes.get_yticklabels(), lines, strict=False):
        text.set_fontweight(font)
    for place, _, numbers, font in lines:
        axes.text(1.03, place, numbers, transform=axes.get_yaxis_transform(), va="center", fontsize=8.5, weight=font)
    axes.set_ylim(top - 0.8, -0.8)
    axes.tick_params(axis="y", length=0)
    axes.locator_params("x", nbins=4)
