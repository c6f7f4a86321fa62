"""How tests of CpGs are shown."""

from dataclasses import replace
from functools import partial

import xarray as xr

from ctsdask.core.names import counted
from ctsdask.kinds.description import describe
from ctsdask.methods.differential.counts import Family, Tally
from ctsdask.methods.differential.latent_display import explain_latent
from ctsdask.methods.differential.plots import manhattan, qq, volcano
from ctsdask.methods.phenotype_display import Tested, subject
from ctsdask.report.section import HITS, Entry, Plot, Section, among

_FIGURES: dict[str, Plot] = {
    "QQ plot. The grey band is where p-values lie when there is no effect.": qq,
    f"Volcano plot. Above the dashed line, {HITS}.": volcano,
    "Manhattan plot.": manhattan,
}


def cpg_tests(section: Section, entries: list[Entry]) -> None:
    tested, tally, joint, groups = Tested(entries), Tally(section), Family(), []
    for group, effects in tested.groups():
        groups.append(group)
        tally.add(effects, {"cohort": group.cohort, "samples": describe(effects).samples})
        if "joint_p" in effects:
            joint.add(effects["joint_p"].values)
    about, several = tested.about, len(groups) > 1
    scale = "in M-values, " if about.scale == "m" else ""
    tally.report(f"Against {subject(about)}, {scale}{among(group.cohort for group in groups)}", several)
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
    add_cpg_pictures(section, groups)


def add_cpg_pictures(section: Section, entries: list[Entry]) -> None:
    section.add_cohort_pictures([(replace(entry, load=partial(_drawn, entry)), _FIGURES) for entry in entries])


def _drawn(entry: Entry) -> xr.Dataset:
    """What the three figures need, read once."""
    effects: xr.Dataset = entry.load()
    return effects[["estimate", "p", "fdr"]].isel(subgroup=0, missing_dims="ignore", drop=True).compute()
