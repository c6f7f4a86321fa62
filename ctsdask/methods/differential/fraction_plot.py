"""The figure of what CellDMC tests: β against a cell type's fraction, by group."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import CtsdaskError, InputError
from ctsdask.core.names import Names, choose
from ctsdask.core.notes import collecting
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.samples import select
from ctsdask.kinds.cohort import beta_of, choose_column
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import with_chosen_dimensions, with_labels
from ctsdask.methods.cell_types.fractions import FractionsLike, likely_sources, resolve_fractions
from ctsdask.models.coding import without_codes
from ctsdask.report.hits import of_all_cohorts, strength
from ctsdask.report.style import COLOURS, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 24


def beta_by_fraction(
    effects: xr.Dataset,
    cohort: xr.Dataset,
    *,
    top: int = 6,
    cpg: Names = None,
    cell_type: Names = None,
    fractions: FractionsLike | None = None,
) -> Figure:
    """Each sample's β against a cell type's fraction, with a line for each group, in a panel for each test.

    Where the phenotype acts in that cell type, the lines part as its fraction grows. They are not adjusted for
    anything. A phenotype that is an amount is cut into thirds. Each dot is one sample, without its id.

    Parameters
    ----------
    effects
        A result of ``celldmc``, of its ``meta`` or of ``pinpoint``. Of one made with ``by``, choose a group with
        ``sel``.
    cohort
        The cohort that was tested, or one of those that were pooled.
    top
        Without ``cpg``, so many tests are drawn: the strongest.
    cpg, cell_type
        The tests to draw, up to 24.
    fractions
        By default those that were tested, if they are saved with the cohort, in its sheet, or of a named reference.

    Examples
    --------
    >>> cohort = cts.simulate(300, 80)
    >>> effects = cts.celldmc(cohort, phenotype="diagnosis", fractions=cohort)
    >>> figure = cts.plots.beta_by_fraction(effects, cohort, top=3)
    """
    effects = with_chosen_dimensions(effects)
    about = describe(effects)
    if "fdr" not in effects or not {"cpg", "cell_type"} <= set(effects["fdr"].dims) or not about.phenotype:
        raise InputError("This figure is of tests by CpG and cell type: a result of celldmc, its meta or pinpoint.")
    if effects["fdr"].sizes.get("cohort", 1) > 1:
        raise InputError("These effects are of several groups. Choose one: effects.sel(cohort=NAME).")
    tests = _tests(effects, {"cpg": cpg, "cell_type": cell_type}, top if cpg is None else _MOST_PANELS)
    with collecting(quiet=True):
        chosen = select(cohort, list(about.where) or None, about.by)
        samples = chosen.groups.get(str(effects["cohort"].item()) if about.by else None, chosen.chosen)
        shares = _fractions(cohort, about, fractions).iloc[samples]
        sheet = chosen.sheet.iloc[samples]
        groups = _groups(sheet[choose_column(sheet, about.phenotype)], about)
    ids = cohort.indexes["cpg"]
    rows = np.flatnonzero(ids.isin([name for name, _ in tests]))
    beta = dict(zip(ids[rows], beta_of(cohort).isel(cpg=rows).values[:, samples], strict=True))

    figure, grid = panels(len(tests), size=(3.2 if len(tests) > 1 else 4.6, 2.7), plain=True)
    for axes, (name, kind) in zip(grid, tests, strict=True):
        if name not in beta:
            raise InputError(f"The cohort lacks {name}. Choose another CpG or cohort.")
        _draw(axes, shares[choose(kind, shares.columns, "cell type")].to_numpy(), beta[name], groups)
        axes.set_title(literal(name), fontsize=10, loc="left", y=1)
        axes.set(xlabel=f"Fraction of {literal(kind, 22)}", ylabel="β")
        axes.locator_params(nbins=4)
    legend = {"title": literal(about.phenotype), "fontsize": 9, "title_fontsize": 9, "frameon": False}
    handles, labels = grid[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper right", handlelength=1, **legend)
    return figure


def _tests(effects: xr.Dataset, labels: dict[str, Names], most: int) -> list[tuple[str, str]]:
    """The strongest CpGs and cell types among ``labels``, each by its strongest term."""
    ranked = of_all_cohorts(effects[[strength(effects)]])[strength(effects)]
    for dim, names in labels.items():
        if names is not None:
            ranked = with_labels(ranked, dim, names)
    values = ranked.transpose("cpg", "cell_type", ...).values
    least = np.fmin.reduce(values.reshape(*values.shape[:2], -1), axis=2)
    first = np.argpartition(least.ravel(), min(most, least.size - 1))[:most]
    first = first[np.argsort(least.ravel()[first])][: np.count_nonzero(~np.isnan(least))]
    if not len(first):
        raise InputError("There is no estimate to draw. Choose another test.")
    rows, columns = np.unravel_index(first, least.shape)
    return list(zip(ranked.indexes["cpg"][rows], ranked.indexes["cell_type"][columns], strict=True))


def _fractions(cohort: xr.Dataset, about: Description, given: FractionsLike | None) -> pd.DataFrame:
    merge = about.parameters.get("merge") or None
    if given is not None:
        found = resolve_fractions(cohort, given)
        return (found if set(about.panel) <= set(found.table) else resolve_fractions(cohort, given, merge)).table
    named = about.parameters.get("fractions")
    for each in likely_sources(cohort, about) + ([] if named is None else [named]):
        with suppress(CtsdaskError):
            found = resolve_fractions(cohort, each, merge)
            if found.fingerprint == about.inputs.get("fractions"):
                return found.table
    raise InputError("The fractions that were tested are not at hand.\nGive them as fractions=.")


def _groups(phenotype: pd.Series, about: Description) -> dict[str, np.ndarray]:
    """Which samples are in each, with the baseline first."""
    levels = as_levels(phenotype)
    if about.baseline is not None or levels.nunique() <= 3:
        names = sorted(levels.dropna().unique(), key=lambda name: (name != about.baseline, name))
        return {name: (levels == name).to_numpy() for name in names}
    amounts = without_codes(as_numbers(phenotype))
    low, high = amounts.quantile([1 / 3, 2 / 3])
    thirds = {f"≤ {low:.3g}": amounts <= low, "between": amounts.between(low, high, "right")}
    return {name: mask.to_numpy() for name, mask in (thirds | {f"> {high:.3g}": amounts > high}).items() if mask.any()}


def _draw(axes: Axes, fraction: np.ndarray, beta: np.ndarray, groups: dict[str, np.ndarray]) -> None:
    for place, (name, members) in enumerate(groups.items()):
        known, colour = members & np.isfinite(fraction) & np.isfinite(beta), COLOURS[place % len(COLOURS)]
        x, y = fraction[known], beta[known]
        axes.plot(x, y, linestyle="", marker="o", markersize=3, markeredgewidth=0, color=colour, alpha=0.55)
        ends = np.array([x.min(), x.max()] if len(x) > 2 and np.ptp(x) > 0 else [])
        line = np.polynomial.Polynomial.fit(x, y, 1)(ends) if len(ends) else ends
        axes.plot(ends, line, color=colour, linewidth=1.6, zorder=3, label=f" {literal(name, 14)}")
