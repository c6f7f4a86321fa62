"""How tests of CpGs are shown."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.kinds.description import Description, describe
from ctsdask.methods.differential.counts import Family, Tally
from ctsdask.methods.differential.fraction_plot import beta_by_fraction
from ctsdask.methods.differential.hit_display import add_hits
from ctsdask.methods.differential.latent_display import explain_latent
from ctsdask.methods.differential.plots import manhattan, qq, volcano
from ctsdask.methods.phenotype_display import Tested, groups_of, subject
from ctsdask.report.displays import for_each
from ctsdask.report.section import HITS, Entry, Plot, Section, among

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES: dict[str, Plot] = {
    "QQ plot. The grey band is where p-values lie when there is no effect.": qq,
    f"Volcano plot. Above the dashed line, {HITS}.": volcano,
    "Manhattan plot, with the genes of the strongest hits where they are known.": manhattan,
}
_BY_FRACTION = (
    "The strongest hits: each sample's β against the cell type's fraction, unadjusted. "
    "An effect in that type parts the lines as its fraction grows."
)
_DRAWN_HITS = 3


@dataclass(frozen=True)
class _Counts:
    """The counts of one cohort's result."""

    about: Description
    cpgs: int
    groups: list[Entry] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    joint: Family = field(default_factory=Family)


def _count(alone: bool, entry: Entry) -> _Counts:
    result = entry.load()
    counts = _Counts(describe(result), result.sizes.get("cpg", 0))
    for group, effects in groups_of(entry, result, alone):
        counts.groups.append(group)
        counts.tally.add(effects, {"cohort": group.cohort, "samples": describe(effects).samples})
        if "joint_p" in effects:
            counts.joint.add(effects["joint_p"].values)
    return counts


def cpg_tests(section: Section, entries: list[Entry]) -> None:
    tested, tally, joint, groups = Tested(entries), Tally(), Family(), []
    for entry, counts in zip(entries, for_each(partial(_count, len(entries) == 1), entries), strict=True):
        tested.models[entry.cohort] = counts.about, counts.cpgs
        groups += counts.groups
        tally.join(counts.tally)
        joint.join(counts.joint)
    about, several = tested.about, len(groups) > 1
    scale = "in M-values, " if about.scale == "m" else ""
    tally.report(section, f"Against {subject(about)}, {scale}{among(group.cohort for group in groups)}", several)
    if "cell_type" in about.dims:
        tested.explain(section, f"Each CpG was tested against {about.phenotype} within each cell type by CellDMC.")
    elif about.time:
        tested.explain(section, f"Each CpG was tested against {subject(about)}.")
    else:
        tested.explain(section, f"Each CpG was regressed on {about.phenotype}.")
    if joint.tests:
        together = ", with the FDR over all the cohorts" if several else ""
        across = " and ".join(
            words for dim, words in (("cell_type", "cell types"), ("term", "terms")) if dim in about.dims
        )
        section.remarks.append(f"Joint test across {across}: {counted(joint.hits(), 'hit')}{together}.")
    explain_latent(section, {cohort: about for cohort, (about, _) in tested.models.items()})
    add_cpg_pictures(section, groups, add_hits(section, groups))


def add_cpg_pictures(section: Section, entries: list[Entry], hits: pd.DataFrame) -> None:
    section.add_cohort_pictures(
        [(replace(entry, load=partial(_drawn, entry)), _FIGURES | hit_figures(entry, hits)) for entry in entries]
    )


def hit_figures(entry: Entry, hits: pd.DataFrame) -> dict[str, Plot]:
    """Single samples are drawn only for a result of one cohort that is at hand, and so never from a summary."""
    own = int((hits["cohort"] == entry.cohort).sum()) if "cell_type" in hits else 0
    return {_BY_FRACTION: partial(_by_fraction, entry.source, min(own, _DRAWN_HITS))} if own and entry.source else {}


def _by_fraction(source: Callable[[], xr.Dataset], top: int, effects: xr.Dataset) -> "Figure":
    cohort = source()
    if describe(cohort).cohort_ids != describe(effects).cohort_ids:
        raise InputError("The cohort that was tested is not at hand.")
    return beta_by_fraction(effects, cohort, top=top)


def _drawn(entry: Entry) -> xr.Dataset:
    """What the figures need, read once."""
    effects: xr.Dataset = entry.load()
    return effects[["estimate", "p", "fdr"]].isel(subgroup=0, missing_dims="ignore", drop=True).compute()
