"""The one tally of hits by cell type: in a cohort, across cohorts, or pooled."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, joined
from ctsdask.kernels.tails import benjamini_hochberg, median_inflation
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.section import HITS, Section

_TOP = 10


def by_cell_type(effects: xr.Dataset) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    """The name, ``estimate``, ``p`` and ``fdr`` of each; the name is empty for a tissue as a whole."""
    if "p" not in effects or "cpg" not in effects["p"].dims:
        raise InputError("This figure is of tests by CpG: a result of celldmc, ewas or their meta.")
    if "cohort" in effects["p"].dims:
        raise InputError("These effects are of several groups. Choose one: effects.sel(cohort=NAME).")
    tests = effects[["estimate", "p", "fdr"]].isel(subgroup=0, missing_dims="ignore")
    estimate, p, fdr = (_columns(tests[name]) for name in tests)
    for column, name in enumerate(np.atleast_1d(tests["cell_type"].values) if "cell_type" in tests.coords else [""]):
        yield str(name), estimate[:, column], p[:, column], fdr[:, column]


def _columns(array: xr.DataArray) -> Floats:
    return array.transpose("cpg", ...).values.reshape(array.sizes["cpg"], -1)


@dataclass
class Family:
    """Tests that one sentence counts, and that so share one FDR. Only p-values that could be hits are held."""

    tests: int = 0
    small: list[Floats] = field(default_factory=list)

    def add(self, p: Floats) -> None:
        self.tests += int(np.count_nonzero(~np.isnan(p)))
        self.small.append(p[p < SIGNIFICANT])

    def hits(self) -> int:
        small = np.concatenate(self.small).astype(float)
        return int(np.count_nonzero(benjamini_hochberg(small) * self.tests < SIGNIFICANT * len(small)))


class Tally:
    def __init__(self, section: Section) -> None:
        self.section = section
        self.rows: list[dict[str, Any]] = []
        self.strongest: list[dict[str, Any]] = []
        self.families: dict[str, Family] = defaultdict(Family)

    def add(self, effects: xr.Dataset, labels: dict[str, Any], aside: bool = False) -> None:
        """Count the hits of one cohort or subgroup. Those ``aside`` are in the table of counts only."""
        i2 = _columns(effects["i2"]) if "i2" in effects else None
        for place, (kind, estimate, p, fdr) in enumerate(by_cell_type(effects)):
            hits, named = np.flatnonzero(fdr < SIGNIFICANT), labels | {"cell type": kind}
            row = named | {"tested": np.count_nonzero(~np.isnan(p)), "hits": len(hits)}
            row |= {"hyper": (estimate[hits] > 0).sum(), "hypo": (estimate[hits] < 0).sum(), "λ": median_inflation(p)}
            if "detectable" in effects:
                row["detectable Δβ"] = effects["detectable"].values.ravel()[place]
            if i2 is not None:
                row["hits' median I²"] = np.median(i2[hits, place]) if len(hits) else np.nan
            self.rows.append(row)
            if aside:
                continue
            self.families[kind].add(p)
            if not self.section.printing:
                top = hits[np.argsort(p[hits])[:_TOP]]
                genes = effects["gene"][top].values if "gene" in effects.coords and len(top) else [None] * len(top)
                for at, gene in zip(top, genes, strict=True):
                    cpg = {"cpg": effects.indexes["cpg"][at], "gene": gene}
                    self.strongest.append(named | cpg | {"Δβ": estimate[at], "p": p[at], "fdr": fdr[at]})

    def report(self, lead: str, several: bool = False) -> None:
        """Add the finding and the tables. The tests of a cell type in ``several`` cohorts share one FDR."""
        counts, types = pd.DataFrame(self.rows), len(self.families)
        if several:
            found = [
                f"{each.hits():,} of {counted(each.tests, f'{kind} test'.strip())}"
                for kind, each in self.families.items()
            ]
            finding = f"{joined(found, 12)} at {HITS} over all the cohorts{',' if types > 1 else ''}"
        else:
            found = [f"{row['hits']:,} {row['cell type']}".strip() for row in self.rows[:types]]
            finding = f"{joined(found, 12)} {'CpGs' if '' in self.families else 'DMCTs'} at {HITS}"
            counts = counts.drop(columns=["cohort", "samples"], errors="ignore")
        finding = f"{lead}: {finding}{' in each type' if types > 1 else ''}."
        apart = " within each cohort" if several else ""
        caption = f"Hits at {HITS}{apart}. λ is the inflation of the tests, which true effects raise too."
        if "detectable Δβ" in counts and counts["detectable Δβ"].notna().any():
            caption += " An effect of the detectable size is found 4 times in 5."
            if not counts["hits"].any():
                finding += f" A change of β under {counts['detectable Δβ'].min():.2g} could not have been found."
        self.section.findings.append(finding)
        self.section.add_table(caption, counts)
        if self.strongest:
            columns = [*(["cohort"] if several else []), "cell type", "cpg", "gene", "Δβ", "p", "fdr"]
            strongest = pd.DataFrame(self.strongest).nsmallest(_TOP, "p")
            self.section.add_table(f"The strongest hits{apart}.", strongest, columns)
