"""Figures of clocks: their ages, and the results of ``diagnose``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.inputs.columns import recorded_age
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.kinds.description import describe
from ctsdask.methods.clocks.ages import has_predictions, in_years, is_age, predicted
from ctsdask.methods.clocks.marks import TRAINED
from ctsdask.report.style import BLUE, GREY, VERMILION, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _by_clock(result: xr.Dataset, absolute: bool = False) -> tuple[Figure, Iterator[tuple[Axes, xr.Dataset]]]:
    """A panel for each clock that gave any age; if ``absolute``, only of those that can be held against age."""
    if not has_predictions(result) or "clock" not in result.dims:
        raise InputError("This figure is of a result of predict or diagnose. Choose a clock in a list: clock=['name'].")
    shown = predicted(result).notnull().any("sample").values & (in_years(result) | (not absolute))
    if not shown.any():
        raise InputError("No clock here gives ages in years that can be held against the recorded ones.")
    figure, grid = panels(int(shown.sum()))
    clocks = [result.isel(clock=place) for place in np.flatnonzero(shown)]
    for axes, one in zip(grid, clocks, strict=True):
        axes.set_title(literal(one["clock"].item()), fontsize=10, loc="left")
        if one["clock"].item() in describe(result).trained_here:
            axes.text(0.03, 0.97, TRAINED, transform=axes.transAxes, va="top", color=VERMILION, fontsize=9)
    return figure, zip(grid, clocks, strict=True)


def _labels(diagnostics: xr.Dataset, clocks: Iterable[str]) -> list[str]:
    return [literal(name) + f"\n({TRAINED})" * (name in describe(diagnostics).trained_here) for name in clocks]


def _points(one: xr.Dataset) -> pd.DataFrame:
    age = recorded_age(sample_sheet(predicted(one).to_dataset(name="dnam_age")), "This figure")
    far = one["far"].values if "far" in one.data_vars else False
    return pd.DataFrame({"age": age, "dnam": predicted(one).values, "far": far}).dropna()


def _scatter(axes: Axes, x: pd.Series, y: pd.Series, marked: pd.Series) -> None:
    size = float(np.clip(2000 / max(len(x), 1), 3, 16))
    axes.scatter(x[~marked], y[~marked], s=size, color=BLUE, alpha=0.65, linewidths=0, rasterized=len(x) > 2000)
    axes.scatter(x[marked], y[marked], s=20, color=VERMILION, marker="x", linewidths=1)


def dnam_ages(result: xr.Dataset) -> Figure:
    """Each clock against recorded age, with its line and the dashed diagonal. Crosses mark suspect samples.

    Parameters
    ----------
    result
        A result of ``predict`` or ``diagnose``, for samples with ages.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.dnam_ages(cts.predict(cts.simulate(300, 80), clocks=clock))
    """
    figure, clocks = _by_clock(result)
    for axes, one in clocks:
        points = _points(one)
        _scatter(axes, points["age"], points["dnam"], points["far"])
        ends = np.array([points["age"].min(), points["age"].max()])
        if in_years(one)[0]:
            axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
        if min(points["age"].nunique(), points["dnam"].nunique()) > 2:
            line = np.polyfit(points["age"], points["dnam"], 1)
            axes.plot(ends, np.polyval(line, ends), color="black", linewidth=1)
            axes.set_title(f"r {points['age'].corr(points['dnam']):.2f}, slope {line[0]:.2f}", fontsize=9, loc="right")
        target = one["target"].item()
        what = f"DNAm {target}" if is_age(one)[0] else "Score" if target == "score" else f"Score of {target}"
        unit = f"{'relative ' if one['relative'] else ''}{one['unit'].item()}"
        axes.set(xlabel="Age (years)", ylabel=literal(f"{what} ({unit})"))
    return figure


def bland_altman(result: xr.Dataset) -> Figure:
    """DNAm age − age against their mean, with the bias and its ±1.96 sd. Relative clocks are left out.

    Parameters
    ----------
    result
        A result of ``predict`` or ``diagnose``, for samples with ages.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.bland_altman(cts.predict(cts.simulate(300, 80), clocks=clock))
    """
    figure, clocks = _by_clock(result, absolute=True)
    for axes, one in clocks:
        points = _points(one)
        error = points["dnam"] - points["age"]
        _scatter(axes, (points["dnam"] + points["age"]) / 2, error, points["far"])
        axes.axhline(0, color=GREY, linewidth=0.6)
        for sds, style in ((0, "-"), (-1.96, "--"), (1.96, "--")):
            axes.axhline(error.mean() + sds * error.std(), color="black", linestyle=style, linewidth=1)
        axes.set_title(f"{error.mean():+.1f} ± {1.96 * error.std():.1f}", fontsize=9, loc="right")
        axes.set(xlabel="Mean of DNAm age and age", ylabel="DNAm age − age (years)")
    return figure


def bias_by_age(diagnostics: xr.Dataset) -> Figure:
    """Mean DNAm age − age in each decade, which shows where a clock runs slow.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose``.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.bias_by_age(cts.diagnose(cts.simulate(300, 80), clocks=clock))
    """
    figure, clocks = _by_clock(diagnostics, absolute=True)
    for axes, one in clocks:
        bands = zip(one["age_band"].values, one["band_n"].values, strict=True)
        axes.barh([f"{band} (n = {count:,})" for band, count in bands], one["band_bias"], color=BLUE)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set(xlabel="Bias (years)")
    return figure


def cpg_slopes(diagnostics: xr.Dataset) -> Figure:
    """Each CpG's slope on age against its weight. Crosses mark those that move against it.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose``.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.cpg_slopes(cts.diagnose(cts.simulate(300, 80), clocks=clock))
    """
    figure, clocks = _by_clock(diagnostics)
    for axes, one in clocks:
        table = one[["weight", "age_slope", "discordant"]].reset_coords(drop=True).to_pandas().dropna()
        _scatter(axes, table["weight"], 10 * table["age_slope"], table["discordant"])
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_title(f"{one['discordant_share'].item():.0%} discordant", fontsize=9, loc="right")
        axes.set(xlabel="Weight", ylabel="Change of β in 10 years")
    return figure


def cpg_influence(diagnostics: xr.Dataset) -> Figure:
    """Each CpG's influence against its mean β. Crosses mark the saturated ones, and rings the listed ones.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose``.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.cpg_influence(cts.diagnose(cts.simulate(300, 80), clocks=clock))
    """
    figure, clocks = _by_clock(diagnostics)
    for axes, one in clocks:
        names = [name for name in ("mean_beta", "influence", "saturated", "listed") if name in one]
        table = one[names].reset_coords(drop=True).to_pandas().dropna()
        _scatter(axes, table["mean_beta"], table["influence"], table["saturated"])
        if "listed" in table:
            rings = table[table["listed"]]
            axes.scatter(rings["mean_beta"], rings["influence"], s=40, facecolors="none", edgecolors="black")
        axes.set_title(f"{one['saturated_share'].item():.0%} saturated", fontsize=9, loc="right")
        axes.set(xlabel="Mean β", ylabel="|weight| / coefficient of variation", yscale="log", xlim=(-0.02, 1.02))
    return figure


def clock_correlations(diagnostics: xr.Dataset) -> Figure:
    """The correlations between the clocks' accelerations.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose`` for several clocks.

    Examples
    --------
    >>> clocks = [cts.Clock(name=cpg, cpgs=[cpg], weights=[80]) for cpg in ("cg00000003", "cg00000009")]
    >>> figure = cts.plots.clock_correlations(cts.diagnose(cts.simulate(300, 80), clocks=clocks))
    """
    table = pd.DataFrame(diagnostics["correlation"].to_pandas()).dropna(how="all").dropna(axis=1, how="all")
    side = 2.2 + 0.3 * len(table)
    figure, (axes,) = panels(size=(side + 0.8, side))
    image = axes.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1)
    names = _labels(diagnostics, table.index)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    figure.colorbar(image, label="Correlation of accelerations", shrink=0.8)
    return figure


def confounding(diagnostics: xr.Dataset) -> Figure:
    """A phenotype's effect on each clock, with its 95% interval, without and with age in the model.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose`` with a ``phenotype``.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figure = cts.plots.confounding(cts.diagnose(cts.simulate(300, 80), clocks=clock, phenotype="diagnosis"))
    """
    if "model" not in diagnostics.dims:
        raise InputError("These diagnostics have no test. Give diagnose a phenotype.")
    places = np.arange(diagnostics.sizes["clock"])
    figure, (axes,) = panels(size=(5.5, 1.5 + 0.4 * len(places)))
    for model, shift, colour, marker in (("without age", -0.15, VERMILION, "s"), ("with age", 0.15, BLUE, "o")):
        one = diagnostics.sel(model=model)
        axes.errorbar(one["estimate"], places + shift, xerr=1.96 * one["se"], fmt=marker, color=colour, label=model)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(places, _labels(diagnostics, diagnostics["clock"].values))
    axes.set(xlabel=literal(f"Effect ({describe(diagnostics).comparison})", 60), ylim=(len(places) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def diagnostic_figures(diagnostics: xr.Dataset) -> dict[str, Figure]:
    """All the figures that apply to a result of ``diagnose``, by name.

    Parameters
    ----------
    diagnostics
        A result of ``diagnose``.

    Examples
    --------
    >>> clock = cts.Clock(name="mine", cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    >>> figures = cts.plots.diagnostic_figures(cts.diagnose(cts.simulate(300, 80), clocks=clock))
    >>> cts.plots.save_figure(figures["bland_altman"], "agreement.png")
    """
    return {draw.__name__: draw(diagnostics) for draw in diagnostics_that_apply(diagnostics)}


def diagnostics_that_apply(diagnostics: xr.Dataset) -> list[Callable[..., Figure]]:
    drawn: list[Callable[..., Figure]] = [dnam_ages, cpg_slopes, cpg_influence] if diagnostics["n"].any() else []
    drawn += [bland_altman, bias_by_age] if diagnostics["band_n"].any() else []
    drawn += [clock_correlations] if (diagnostics["n"] > 2).sum() > 1 else []
    drawn += [confounding] if "model" in diagnostics.dims else []
    return drawn
