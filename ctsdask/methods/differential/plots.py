"""Figures of tests by CpG: from ``celldmc``, ``ewas`` or their ``meta``. Each has a panel a cell type and term."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.notes import collecting
from ctsdask.inputs.annotation import annotate, places
from ctsdask.kernels.tails import median_inflation
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.differential.counts import by_cell_type, column_labels
from ctsdask.report.style import BLUE, GREY, SKY, VERMILION, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CHROMOSOMES = [*map(str, range(1, 23)), "X", "Y"]
_MANHATTAN = (9.6, 2)  # inches
_GENE: dict[str, Any] = {"fontsize": 8, "fontstyle": "italic", "ha": "center", "va": "center", "in_layout": False}
_LOG_P = "−log₁₀ p"


def _log(p: Floats) -> Floats:
    return -np.log10(np.maximum(p, 1e-300))


def _thinned(x: Floats, y: Floats) -> Positions:
    """One point for each cell of a grid that is finer than the dots, so that a million draw as fast as a few."""
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(shown) < 5000:
        return shown
    column, row = (
        ((a - a.min()) / (np.ptp(a) or 1) * (size - 1)).astype(np.intp)
        for a, size in ((x[shown], 1200), (y[shown], 300))
    )
    grid = np.full(1200 * 300, -1)
    grid[column * 300 + row] = shown
    return grid[grid >= 0]


def _dots(axes: Axes, x: Floats, y: Floats, colour: str, size: float = 2.5) -> None:
    axes.plot(x, y, linestyle="", marker="o", markersize=size, markeredgewidth=0, color=colour, rasterized=True)


def _threshold(axes: Axes, p: Floats, fdr: Floats) -> None:
    if (hit := fdr < SIGNIFICANT).any():
        axes.axhline(float(_log(p[hit].max())), color="black", linestyle="--", linewidth=0.7)


def _titled(axes: Axes, name: str, figure: str) -> None:
    # A title with no y would have its place worked out from all the ticks.
    axes.set_title("\n".join(literal(part, 22) for part in name.split(", ", 1)), fontsize=10, loc="left", y=1)
    axes.set_title(figure, fontsize=9, loc="right", y=1)


def _log_p_label(effects: xr.Dataset) -> str:
    return f"{_LOG_P}, of M-values" if describe(effects).scale == "m" else _LOG_P


def qq(effects: xr.Dataset) -> Figure:
    """The p-values against those expected with no effect, whose 95% band is grey; and their inflation λ.

    Parameters
    ----------
    effects
        A result of ``celldmc``, ``ewas`` or their ``meta``. Of one made with ``by``, choose a group with ``sel``.

    Examples
    --------
    >>> figure = cts.plots.qq(cts.ewas(cts.simulate(300, 80), phenotype="age"))
    """
    types = list(by_cell_type(effects))
    figure, grid = panels(len(types), plain=True)
    for axes, (name, _, p, _) in zip(grid, types, strict=True):
        ordered = np.sort(p[~np.isnan(p)])
        count = len(ordered)
        ranks = np.unique(np.geomspace(1, max(count, 1), 3000).round().astype(np.intp))[:count]
        expected = _log((ranks - 0.5) / max(count, 1))
        low, high = [_log(betaincinv(ranks, count + 1 - ranks, level)) for level in (0.025, 0.975)]
        axes.fill_between(expected, low, high, color="#DDDDDD", linewidth=0)
        axes.plot(expected, expected, color=GREY, linewidth=0.8)
        _dots(axes, expected, _log(ordered[ranks - 1]), BLUE)
        _titled(axes, name, f"λ = {median_inflation(ordered):.2f}")
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        axes.set(xlabel=f"Expected {_LOG_P}", ylabel=f"Observed {_log_p_label(effects)}")
    return figure


def volcano(effects: xr.Dataset) -> Figure:
    """Each CpG's p against its effect. Hits lie above the dashed line: hypo in blue, hyper in orange.

    Parameters
    ----------
    effects
        A result of ``celldmc``, ``ewas`` or their ``meta``. Of one made with ``by``, choose a group with ``sel``.

    Examples
    --------
    >>> figure = cts.plots.volcano(cts.ewas(cts.simulate(300, 80), phenotype="age"))
    """
    types = list(by_cell_type(effects))
    figure, grid = panels(len(types), plain=True)
    about = describe(effects)
    for axes, (name, estimate, p, fdr), (_, term) in zip(grid, types, column_labels(effects), strict=True):
        height, hit = _log(p), fdr < SIGNIFICANT
        shown = _thinned(estimate, height)
        for colour, chosen in (("#BBBBBB", ~hit), (BLUE, hit & (estimate < 0)), (VERMILION, hit & (estimate > 0))):
            rows = shown[chosen[shown]]
            _dots(axes, estimate[rows], height[rows], colour)
        _threshold(axes, p, fdr)
        _titled(axes, name, f"{hit.sum():,} hits")
        axes.locator_params("x", nbins=4)
        axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        contrast = about.terms.get(term, about.contrast or "the effect")
        label = about.effect_name if about.time else f"{about.effect_name}, {contrast}"
        axes.set(xlabel="\n× ".join(literal(part, 34) for part in label.split(" × ")), ylabel=_LOG_P)
    return figure


def manhattan(effects: xr.Dataset, *, genes: int = 8) -> Figure:
    """Each CpG's p along the genome, by the cohort's annotation or else its array's.

    Parameters
    ----------
    effects
        A result of ``celldmc``, ``ewas`` or their ``meta``. Of one made with ``by``, choose a group with ``sel``.
    genes
        Each panel names up to so many genes, each at its strongest hit. One that would cover another is left out.

    Examples
    --------
    >>> cohort = cts.simulate(300, 80).assign_coords(chromosome=("cpg", ["1"] * 300), position=("cpg", range(300)))
    >>> figure = cts.plots.manhattan(cts.ewas(cohort, phenotype="age"))
    """
    types, placed, symbols = list(by_cell_type(effects)), places(effects), None
    if genes and any((fdr < SIGNIFICANT).any() for *_, fdr in types):
        with collecting(quiet=True):
            symbols = annotate(effects)["gene"]
    number = pd.Index(_CHROMOSOMES).get_indexer(placed["chromosome"])
    position = np.where(number >= 0, placed["position"].to_numpy(float, na_value=np.nan), np.nan)
    if np.isnan(position).all():
        raise InputError("The positions of these CpGs are not known. Attach a manifest with ctsdask annotation.")
    lengths = pd.Series(position).groupby(number).max().dropna()
    gap = 0.008 * lengths.sum() + 1
    starts = (lengths + gap).cumsum() - lengths - gap
    along = position + starts.reindex(range(len(_CHROMOSOMES))).to_numpy()[number]
    shade = np.searchsorted(lengths.index, number) % 2

    figure, grid = panels(len(types), columns=1, size=_MANHATTAN, plain=True)
    for axes, (name, _, p, fdr) in zip(grid, types, strict=True):
        height = _log(p)
        shown = _thinned(along, height)
        for parity, colour in enumerate((BLUE, SKY)):
            rows = shown[shade[shown] == parity]
            _dots(axes, along[rows], height[rows], colour)
        _threshold(axes, p, fdr)
        unplaced = np.isnan(along).sum()
        _titled(
            axes, name, f"{unplaced:,} CpGs without a position are left out" if unplaced and axes is grid[0] else ""
        )
        axes.set(ylabel=_log_p_label(effects), xticks=[], xlim=(-gap, (starts + lengths).max() + gap))
        axes.locator_params("y", nbins=4, steps=[1, 2, 5, 10])
        if symbols is not None:
            hits = np.flatnonzero((fdr < SIGNIFICANT) & np.isfinite(along))
            hits = hits[np.argsort(p[hits], kind="stable")[: 100 * genes]]
            named = pd.Series(symbols.array[hits], hits).dropna().str.replace(";.*", "", regex=True)
            _name_genes(axes, along, height, named.drop_duplicates().head(genes))
    grid[-1].set_xticks(starts + lengths / 2, [_CHROMOSOMES[place] for place in lengths.index], fontsize=8)
    grid[-1].set_xlabel("Chromosome")
    return figure


def _name_genes(axes: Axes, x: Floats, y: Floats, names: pd.Series) -> None:
    """``names`` is indexed by row, the strongest first. Each goes above its dot, or else to one side."""
    if names.empty:
        return
    axes.set_ylim(top=1.18 * np.nanmax(y[np.isfinite(x)]))
    (start, end), top = axes.get_xlim(), axes.get_ylim()[1]
    # In points, of which a panel has about these.
    wide, high, line = 0.92 * 72 * _MANHATTAN[0], 0.7 * 72 * _MANHATTAN[1], 9
    taken: list[tuple[float, float, float]] = []
    for row, name in zip(names.index, (literal(name, 14) for name in names), strict=True):
        across, up, half = wide * (x[row] - start) / (end - start), high * y[row] / top, 2.8 * len(name)
        for right, above in ((0, 6), (half + 4, 0), (-half - 4, 0)):
            at = across + right, up + above
            if half - 6 < at[0] < wide - half + 6 and all(
                abs(at[0] - left) > half + other or abs(at[1] - level) > line for left, level, other in taken
            ):
                taken.append((*at, half))
                axes.annotate(name, (x[row], y[row]), (right, above), textcoords="offset points", **_GENE)
                break
