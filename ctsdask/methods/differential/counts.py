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
from ctsdask.kernels.tails import count_hits, median_inflation
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.section import HITS, Section

_BY = ("cell_type", "term")


def by_cell_type(effects: xr.Dataset) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    """The name, ``estimate``, ``p`` and ``fdr`` of each; of each term too, where there are several.

    The name is empty for one test of a tissue as a whole.
    """
    if "p" not in effects or "cpg" not in effects["p"].dims:
        raise InputError("This figure is of tests by CpG: a result of celldmc, ewas or their meta.")
    if "cohort" in effects["p"].dims:
        raise InputError("These effects are of several groups. Choose one: effects.sel(cohort=NAME).")
    tests = effects[["estimate", "p", "fdr"]].isel(subgroup=0, missing_dims="ignore")
    estimate, p, fdr = (_columns(tests[name]) for name in tests)
    for column, labels in enumerate(column_labels(tests)):
        yield ", ".join(filter(None, labels)), estimate[:, column], p[:, column], fdr[:, column]


def column_labels(effects: xr.Dataset) -> list[tuple[str, str]]:
    """The cell type and the term of each that ``by_cell_type`` gives. One that it is not by is empty."""
    types, terms = (np.atleast_1d(effects[dim].values) if dim in effects.coords else [""] for dim in _BY)
    return [(str(kind), str(term)) for kind in types for term in terms]


def _columns(array: xr.DataArray) -> Floats:
    return array.transpose("cpg", ..., *_BY, missing_dims="ignore").values.reshape(array.sizes["cpg"], -1)


@dataclass
class Family:
    """Tests that one sentence counts, and that so share one FDR. Only p-values that could be hits are held."""

    tests: int = 0
    small: list[Floats] = field(default_factory=list)

    def add(self, p: Floats) -> None:
        self.tests += int(np.count_nonzero(~np.isnan(p)))
        self.small.append(p[p < SIGNIFICANT])

    def join(self, other: "Family") -> None:
        self.tests += other.tests
        self.small += other.small

    def hits(self) -> int:
        return count_hits(np.concatenate(self.small).astype(float), self.tests, SIGNIFICANT)


class Tally:
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.families: dict[str, Family] = defaultdict(Family)
        self.effect, self.bounded = "Δβ", False

    def add(self, effects: xr.Dataset, labels: dict[str, Any], aside: bool = False) -> None:
        """Count the hits of one cohort or subgroup. Those ``aside`` are in the table of counts only."""
        i2 = _columns(effects["i2"]) if "i2" in effects else None
        about, columns = describe(effects), column_labels(effects)
        self.effect = about.effect_name
        self.bounded = self.effect == "Δβ" and about.baseline is not None and not about.interaction
        for place, (kind, estimate, p, fdr) in enumerate(by_cell_type(effects)):
            hits, named = (
                np.flatnonzero(fdr < SIGNIFICANT),
                labels | dict(zip(("cell type", "term"), columns[place], strict=True)),
            )
            row = named | {"tested": np.count_nonzero(~np.isnan(p)), "hits": len(hits)}
            row |= {"hyper": (estimate[hits] > 0).sum(), "hypo": (estimate[hits] < 0).sum(), "λ": median_inflation(p)}
            if "detectable" in effects:
                row["detectable"] = (
                    effects["detectable"].transpose(..., *_BY, missing_dims="ignore").values.ravel()[place]
                )
            if i2 is not None:
                row["hits' median I²"] = np.median(i2[hits, place]) if len(hits) else np.nan
            self.rows.append(row)
            if not aside:
                self.families[kind].add(p)

    def join(self, other: "Tally") -> None:
        self.rows += other.rows
        self.effect, self.bounded = other.effect, other.bounded
        for kind, family in other.families.items():
            self.families[kind].join(family)

    def report(self, section: Section, lead: str, several: bool = False) -> None:
        """Add the finding and the tables. The tests of a cell type in ``several`` cohorts share one FDR."""
        counts, types = pd.DataFrame(self.rows), len(self.families)
        by_type = bool(counts["cell type"].any())
        if several:
            found = [
                f"{family.hits():,} of {counted(family.tests, f'{kind} test'.strip())}"
                for kind, family in self.families.items()
            ]
            finding = f"{joined(found, 12)} at {HITS} over all the cohorts{',' if types > 1 else ''}"
        else:
            found = [
                f"{row['hits']:,} {row['cell type']}".strip() + (f" ({row['term']})" if row["term"] else "")
                for row in self.rows[:types]
            ]
            finding = f"{joined(found, 12)} {'DMCTs' if by_type else 'CpGs'} at {HITS}"
            counts = counts.drop(columns=["cohort", "samples"], errors="ignore")
        each = " and ".join(
            name for name, key in (("type", "cell type"), ("term", "term")) if counts[key].nunique() > 1
        )
        finding = f"{lead}: {finding}{f' in each {each}' if each else ''}."
        apart = " within each cohort" if several else ""
        caption = f"Hits at {HITS}{apart}. λ is the inflation of the tests, which true effects raise too."
        if "detectable" in counts and counts["detectable"].notna().any():
            caption += " An effect of the detectable size is found 4 times in 5."
            # Two levels cannot differ in β by more than 1.
            if self.bounded and (counts["detectable"] > 1).any():
                caption += " Where that is over 1, no effect could have been found."
            if self.bounded and counts["detectable"].min() > 1 and not counts["hits"].any():
                finding += " No effect could have been found."
            elif not counts["hits"].any():
                effect = self.effect.replace("Δ", "change of ")
                finding += f" A {effect} under {counts['detectable'].min():.2g} could not have been found."
        section.findings.append(finding)
        section.add_table(caption, counts.rename(columns={"detectable": f"detectable {self.effect}"}))
