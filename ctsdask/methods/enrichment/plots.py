"""The figure of enrichment."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.style import BLUE, GREY, literal, panels
from ctsdask.report.tables import to_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 24
_GO_ID = r" \(\w\w, GO:\d+\)$"


def enrichment(result: xr.Dataset, *, top: int = 12) -> Figure:
    """The ``top`` sets with the least p, in a panel for each query with hits, by how far they exceed chance.

    Parameters
    ----------
    result
        A result of ``enrich`` with sets or markers.
    top
        The number of sets in each panel.

    Examples
    --------
    >>> hits = cts.ewas(cts.simulate(300, 80, dmct_share=0.1), phenotype="age")
    >>> figure = cts.plots.enrichment(cts.enrich(hits, sets={"mine": list(hits.indexes["cpg"][:100])}))
    """
    about = describe(result)
    if about.kind != "enrichment":
        raise InputError("This plot is of what enrich returns for sets or markers.")
    table = to_table(result)
    keys = [str(dim) for dim in result["p"].dims if dim != "set"]
    table = table[table["hits"] > 0] if table["hits"].any() else table
    queries = list(table.groupby(keys, sort=False) if keys else [((str(about.query),), table)])[:_MOST_PANELS]
    best = [rows[rows["overlap"] > 0].nsmallest(top, "p") for _, rows in queries]
    figure, all_axes = panels(len(queries), columns=2, size=(6, 1.4 + 0.22 * max(2, *map(len, best))))
    for axes, (labels, _), rows in zip(all_axes, queries, best, strict=True):
        overlap = rows.get("weighted_overlap", rows["overlap"]).fillna(rows["overlap"])
        fold, found, places = overlap / rows["expected"], rows["fdr"] < SIGNIFICANT, np.arange(len(rows))
        axes.hlines(places, 1, fold, color=GREY, linewidth=0.8, zorder=0)
        axes.scatter(fold, places, s=30, edgecolors=BLUE, facecolors=np.where(found, BLUE, "white"))
        axes.axvline(1, color=GREY, linewidth=0.8)
        names = rows["set"].astype("str").str.replace(_GO_ID, "", regex=True)
        axes.set_yticks(
            places, [f"{literal(name, 44)} ({count:,})" for name, count in zip(names, rows["overlap"], strict=True)]
        )
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlim=(min([1, *fold]) / 1.2, max([2, *fold]) * 1.3), ylim=(max(len(rows), 1) - 0.4, -0.6))
        axes.set_xlabel(f"overlap / expected; filled: FDR < {SIGNIFICANT}", fontsize=9)
        axes.set_title(literal(", ".join(labels)) + ("" if len(rows) else ": no overlap"), fontsize=10)
    return figure
