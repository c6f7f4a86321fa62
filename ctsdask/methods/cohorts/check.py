"""Everything that is wrong with a cohort, in one list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from shlex import quote

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.clocks import load_clock, members
from ctsdask.catalog.tissues import tissue_of
from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.names import as_list, counted, listing
from ctsdask.core.parameters import Options
from ctsdask.files.location import StorePath
from ctsdask.inputs.annotation import chromosomes
from ctsdask.inputs.columns import recorded_age
from ctsdask.inputs.donors import donor_ids, group_codes, names_donors
from ctsdask.inputs.samples import select
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import beta_of, find_column
from ctsdask.kinds.description import describe
from ctsdask.methods.cell_types.deconvolve import ReferenceLike
from ctsdask.methods.cohorts.findings import CORRECT, LEAVE_OUT, Finding, verdict
from ctsdask.methods.cohorts.identity import (
    AUTOSOME,
    FEWEST_PROBES,
    Columns,
    Tally,
    X,
    Y,
    inferred_sex,
    nearest_samples,
    probe_kinds,
    tally,
)
from ctsdask.methods.cohorts.reference_choice import suited_references
from ctsdask.methods.cohorts.suitability import clock_findings, reference_findings
from ctsdask.readers.matrices.gather import FILE_COLUMN
from ctsdask.readers.samples.chips import rounded_columns
from ctsdask.readers.samples.phenotypes import age_like
from ctsdask.readers.samples.sheets import spare_rows
from ctsdask.store.cohort import open_cohort
from ctsdask.store.overview import info

_CLOCKS = {
    "blood": "hannum,horvath2013",
    "brain": "horvath2013,neu-in,neu-sin,glia-in,glia-sin,brain",
    "liver": "horvath2013,hep,liver",
}


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    """Problems first."""
    samples: pd.DataFrame
    """What was measured of each sample."""

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "problem"]


def check_cohort(cohort: xr.Dataset | StorePath, options: Options) -> Checked:
    """The work of ``check``."""
    cohort = cohort if isinstance(cohort, xr.Dataset) else open_cohort(cohort)
    beta_of(cohort)
    where, reference, clocks = options.where, options.reference, options.clocks
    where = where if where is None or isinstance(where, str | Mapping) else list(where)
    selection = select(cohort, where)
    sheet, chosen = selection.sheet.iloc[selection.chosen], selection.chosen if where else slice(None)
    measured = pd.DataFrame(index=sheet.index)
    column, stated = find_column(sheet, "tissue"), describe(cohort).tissue
    described = {stated} if stated or not column else set(sheet[column].dropna())
    tissues = {tissue_of(str(text)) for text in described}
    tissue = tissues.pop() if len(tissues) == 1 else None
    references: list[ReferenceLike] = []
    if reference is None:
        references.extend(suited_references(tissue, described, sheet))
    else:
        references.extend(reference if isinstance(reference, list) else [reference])
    if clocks is None:
        clocks = _CLOCKS.get(tissue or "", "horvath2013")
    named = as_list(clocks) if isinstance(clocks, str) else [clocks] if isinstance(clocks, Clock) else clocks
    loaded = [load_clock(member) for item in named for member in members(item)]
    age = pd.Series(recorded_age(sheet), sheet.index)
    # First, so that a mistyped name does not wait for the scan.
    panels: list[pd.DataFrame] = []
    fit = [finding for each in references for finding in reference_findings(cohort, each, where, measured, panels)]
    if reference is None and not references:
        message = "No reference is known to suit the tissue."
        fit.append(Finding("reference", "skipped", message, "Name one with --reference."))
    findings = [*_of_beta(cohort, chosen, sheet, measured), *fit]
    findings += clock_findings(cohort, loaded, where, age, measured, panels)
    findings.sort(key=lambda finding: ("problem", "skipped", "ok").index(finding.status))
    return Checked(findings, measured)


def _of_beta(cohort: xr.Dataset, chosen: Columns, sheet: pd.DataFrame, measured: pd.DataFrame) -> Iterator[Finding]:
    """With one scan. ``sheet`` and ``measured`` are of the ``chosen`` samples."""
    chromosome, known = chromosomes(cohort)
    beta, kinds = beta_of(cohort), probe_kinds(cohort.indexes["cpg"], chromosome)
    counts = tally(beta, kinds, chosen)
    yield _missing(counts, len(kinds), measured)
    yield from _sheet(cohort, sheet)
    yield _duplicates(*nearest_samples(beta, kinds, counts, chosen), sheet, measured)
    x, y, autosomes = (np.count_nonzero(kinds == kind) for kind in (X, Y, AUTOSOME))
    if known and known.failure and chromosome.isna().all():
        remedy = "Or attach the array's manifest: ctsdask annotation STORE MANIFEST"
        yield Finding("sex", "skipped", str(known.failure), remedy)
    elif max(x, y) < FEWEST_PROBES or not autosomes:
        yield Finding("sex", "skipped", f"There are too few probes on X and Y: {x + y}.")
    else:
        for name, column in inferred_sex(counts).items():
            measured[name] = column.array
        yield _sex(sheet, measured["inferred_sex"])


def _missing(counts: Tally, cpgs: int, measured: pd.DataFrame) -> Finding:
    present = int(counts.rows.sum())
    share = measured["missing"] = (present - counts.known.sum(axis=0)) / max(present, 1)
    empty = cpgs - present
    typical = np.median(share)
    limit = min(typical + max(0.05, 7 * np.median(np.abs(share - typical))), 0.5)
    return verdict(
        "missing",
        measured.index[share > limit],
        f"with over {limit:.0%} of the values missing, where {typical:.1%} is typical",
        f"They may have failed, or be of a smaller array. Ingest each array apart, or {LEAVE_OUT}",
        f"A typical sample lacks {typical:.1%} of the values, and the worst {share.max():.1%}"
        + (f", beside {counted(empty, 'CpG')} that none has." if empty else "."),
    )


def _sheet(cohort: xr.Dataset, sheet: pd.DataFrame) -> Iterator[Finding]:
    known = sheet.drop(columns=[FILE_COLUMN, "cohort"], errors="ignore").notna()
    if not known.shape[1]:
        yield Finding("sheet", "problem", "There is no sample sheet.", "Attach one: ctsdask samples STORE SHEET")
        return
    matched = known.any(axis=1)
    remedy = f"Look for ids that are spelt differently, and {CORRECT}"
    yield verdict("sheet", sheet.index[~matched], "not in the sheet", remedy, "Every sample is in the sheet.")
    if (store := describe(cohort).store) and (spare := spare_rows(info(store)["readings"])):
        yield Finding("sheet", "problem", spare, f"That is harmless if they were not measured. {remedy}")
    if np.isnan(recorded_age(sheet)).all() and (possible := age_like(sheet)):
        message = f"No sample has an age, though {listing(possible)} could hold it, so no model can adjust for age."
        yield Finding("sheet", "problem", message, f"If so: ctsdask samples STORE --age-column {quote(possible[0])}")
    if rounded := rounded_columns(sheet):
        message = f"A spreadsheet has rounded the ids in {listing(rounded)}, so different ids may have become one."
        yield Finding("sheet", "problem", message, f"Import them from the original file as text, and {CORRECT}")
    for name in known.columns.intersection(["age", "sex"]):
        if (lacking := matched & ~known[name]).any():
            remedy = f"Analyses that need it leave them out. If it is known, {CORRECT}"
            yield verdict("sheet", sheet.index[lacking], f"with no {name}", remedy, "")


def _duplicates(
    nearest: Positions, distance: Floats, by_snps: bool, sheet: pd.DataFrame, measured: pd.DataFrame
) -> Finding:
    if not (compared := np.isfinite(distance)).any():
        return Finding("duplicates", "skipped", "There are too few samples or probes to compare.")
    ids = sheet.index
    measured["nearest"], measured["distance"] = ids[nearest].where(compared), np.where(compared, distance, np.nan)
    # A SNP's β is near 0, 0.5 or 1, so that two people differ by about 0.4.
    alike = distance < (0.12 if by_snps else max(0.005, 0.2 * np.median(distance[compared])))
    donors = [name for name in sheet if names_donors(name) and (name == "donor" or sheet[name].nunique() > 2)]
    for codes in (group_codes(donor_ids(sheet[name])) for name in donors):
        alike &= codes != codes[nearest]
    pairs = sorted({(min(at, nearest[at]), max(at, nearest[at])) for at in np.flatnonzero(alike)})
    evidence = "the same genotypes at the SNP probes" if by_snps else "almost the same values"
    if not pairs:
        return Finding("duplicates", "ok", f"No two {'donors' if donors else 'samples'} have {evidence}.")
    shown = listing(f"{ids[one]} = {ids[other]}" for one, other in pairs)
    return Finding(
        "duplicates",
        "problem",
        f"{counted(len(pairs), 'pair')} of samples with {evidence}: {shown}.",
        f"If they are one person's, or twins', say so in a 'donor' column of the sheet. Else {LEAVE_OUT}",
        tuple(ids[np.unique(pairs)]),
    )


def _sex(sheet: pd.DataFrame, inferred: pd.Series) -> Finding:
    counts = ", ".join(f"{count:,} {sex}" for sex, count in inferred.fillna("unclear").value_counts().items())
    recorded = sheet.get("sex", pd.Series(index=sheet.index))
    compared = recorded.isin(["female", "male"]) & inferred.notna()
    if not compared.any():
        remedy = (
            "To compare them, give the sheet a 'sex' column, or name its numbers: ctsdask samples STORE --sex-codes"
        )
        named = recorded.isin(["female", "male"]).any()
        return Finding("sex", "skipped", f"By X and Y, the samples are {counts}.", "" if named else remedy)
    return verdict(
        "sex",
        sheet.index[compared & (recorded != inferred)],
        f"of {compared.sum():,} whose X and Y probes contradict the recorded sex",
        f"They may be mixed up, or the codes reversed. Trace them and {CORRECT}, or {LEAVE_OUT}",
        f"X and Y agree with the recorded sex in all {compared.sum():,} samples compared ({counts}).",
    )
