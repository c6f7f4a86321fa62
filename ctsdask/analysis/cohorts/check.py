"""Everything that is wrong with a cohort, in one list."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from shlex import quote
from typing import Literal, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.analysis.cell_types.deconvolve import ReferenceLike, deconvolve
from ctsdask.analysis.clocks.ages import far_from_age, in_years
from ctsdask.analysis.clocks.predict import predict
from ctsdask.analysis.cohorts.identity import (
    AUTOSOME,
    FEWEST_PROBES,
    Tally,
    X,
    Y,
    inferred_sex,
    nearest_samples,
    probe_kinds,
    tally,
)
from ctsdask.analysis.inputs.columns import recorded_age
from ctsdask.analysis.inputs.probes import places
from ctsdask.catalog.clocks import ClockLike, load_clock
from ctsdask.catalog.references import REFERENCES, load_reference
from ctsdask.catalog.tissues import tissue_of
from ctsdask.engine.scheduler import RunOptions, running
from ctsdask.model.arrays import Floats, Positions
from ctsdask.model.clock import Clock
from ctsdask.model.cohort import beta_of, find_column, sample_sheet
from ctsdask.model.errors import DownloadError, InputError
from ctsdask.model.names import as_list, counted, listing
from ctsdask.readers.matrices.gather import FILE_COLUMN
from ctsdask.readers.samples.chips import rounded_columns
from ctsdask.readers.samples.phenotypes import age_like
from ctsdask.readers.samples.sheets import spare_rows
from ctsdask.store.cohort import open_cohort
from ctsdask.store.location import StorePath
from ctsdask.store.overview import info

_CLOCKS = {
    "blood": "hannum,horvath2013",
    "brain": "horvath2013,neu-in,neu-sin,glia-in,glia-sin,brain",
    "liver": "horvath2013,hep,liver",
}
_LARGEST_OFFSET = 30  # years
_CORRECT = "correct the sheet with ctsdask samples STORE SHEET"
_LEAVE_OUT = "leave samples out with --where sample!=ID,ID"


@dataclass(frozen=True)
class Finding:
    check: str
    """``missing``, ``sheet``, ``duplicates``, ``sex``, ``reference``, ``clocks`` or ``age``."""
    status: Literal["problem", "skipped", "ok"]
    message: str
    remedy: str = ""
    samples: tuple[str, ...] = ()
    """All that it concerns; the message names only the first few."""


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    """Problems first."""
    samples: pd.DataFrame
    """What was measured of each sample."""

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "problem"]


def check(
    cohort: xr.Dataset | StorePath,
    *,
    reference: ReferenceLike | None = None,
    clocks: str | Iterable[ClockLike] | None = None,
    **run: Unpack[RunOptions],
) -> Checked:
    """Look for failed, unmatched, duplicate and mislabelled samples, and for lacking markers and clock CpGs.

    Parameters
    ----------
    cohort
        A cohort or a store. All of β is read once, so damage to the store shows too.
    reference
        The one to try; by default the catalog's first for the cohort's tissue.
    clocks
        Those to try; by default ``horvath2013`` and the main ones of the tissue. Recorded age is
        compared with the first that gives the most samples an age in years.

    Returns
    -------
    ``findings``, each with its status, remedy and samples; ``problems`` among them; and a table ``samples``.
    """
    cohort = cohort if isinstance(cohort, xr.Dataset) else open_cohort(cohort)
    beta_of(cohort)
    sheet = sample_sheet(cohort)
    measured = pd.DataFrame(index=sheet.index)
    column = find_column(sheet, "tissue")
    described = (
        {cohort.attrs.get("tissue")} if cohort.attrs.get("tissue") or not column else set(sheet[column].dropna())
    )
    tissues = {tissue_of(str(text)) for text in described}
    tissue = tissues.pop() if len(tissues) == 1 else None
    if reference is None:
        reference = next((name for name, published in REFERENCES.items() if tissue in published.tissues), None)
    if clocks is None:
        clocks = _CLOCKS.get(tissue or "", "horvath2013")
    loaded = list(map(load_clock, as_list(clocks) if isinstance(clocks, str) else clocks))
    age = pd.Series(recorded_age(sheet), sheet.index)
    with running(**run):
        # First, so that a mistyped name does not wait for the scan.
        fit = list(_reference(cohort, reference, measured))
        findings = [*_of_beta(cohort, sheet, measured), *fit]
        findings += _clocks(cohort, loaded, age, measured)
    findings.sort(key=lambda finding: ("problem", "skipped", "ok").index(finding.status))
    return Checked(findings, measured)


def _verdict(check: str, samples: Iterable[str], fault: str, remedy: str, fine: str) -> Finding:
    if samples := tuple(samples):
        return Finding(
            check, "problem", f"{counted(len(samples), 'sample')} {fault}: {listing(samples)}.", remedy, samples
        )
    return Finding(check, "ok", fine)


def _of_beta(cohort: xr.Dataset, sheet: pd.DataFrame, measured: pd.DataFrame) -> Iterator[Finding]:
    """With one scan."""
    try:
        chromosome, unplaced = places(cohort)["chromosome"], None
    except DownloadError as error:
        chromosome, unplaced = None, str(error)
    beta, kinds = beta_of(cohort), probe_kinds(cohort.indexes["cpg"], chromosome)
    counts = tally(beta, kinds)
    yield _missing(counts, len(kinds), measured)
    yield from _sheet(cohort, sheet)
    yield _duplicates(*nearest_samples(beta, kinds, counts), sheet, measured)
    x, y, autosomes = (np.count_nonzero(kinds == kind) for kind in (X, Y, AUTOSOME))
    if unplaced:
        yield Finding("sex", "skipped", unplaced, "Or ingest with the array's manifest as --annotation.")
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
    return _verdict(
        "missing",
        measured.index[share > limit],
        f"with over {limit:.0%} of the values missing, where {typical:.1%} is typical",
        f"They may have failed, or be of a smaller array. Ingest each array apart, or {_LEAVE_OUT}",
        f"A typical sample lacks {typical:.1%} of the values, and the worst {share.max():.1%}"
        + (f", beside {counted(empty, 'CpG')} that none has." if empty else "."),
    )


def _sheet(cohort: xr.Dataset, sheet: pd.DataFrame) -> Iterator[Finding]:
    known = sheet.drop(columns=[FILE_COLUMN, "cohort"], errors="ignore").notna()
    if not known.shape[1]:
        yield Finding("sheet", "problem", "There is no sample sheet.", "Attach one: ctsdask samples STORE SHEET")
        return
    matched = known.any(axis=1)
    remedy = f"Look for ids that are spelt differently, and {_CORRECT}"
    yield _verdict("sheet", sheet.index[~matched], "not in the sheet", remedy, "Every sample is in the sheet.")
    if "store" in cohort.attrs and (spare := spare_rows(info(cohort.attrs["store"])["readings"])):
        yield Finding("sheet", "problem", spare, f"That is harmless if they were not measured. {remedy}")
    if np.isnan(recorded_age(sheet)).all() and (possible := age_like(sheet)):
        message = f"No sample has an age, though {listing(possible)} could hold it, so no model can adjust for age."
        yield Finding("sheet", "problem", message, f"If so: ctsdask samples STORE --age-column {quote(possible[0])}")
    if rounded := rounded_columns(sheet):
        message = f"A spreadsheet has rounded the ids in {listing(rounded)}, so different ids may have become one."
        yield Finding("sheet", "problem", message, f"Import them from the original file as text, and {_CORRECT}")
    for name in known.columns.intersection(["age", "sex"]):
        if (lacking := matched & ~known[name]).any():
            remedy = f"Analyses that need it leave them out. If it is known, {_CORRECT}"
            yield _verdict("sheet", sheet.index[lacking], f"with no {name}", remedy, "")


def _duplicates(
    nearest: Positions, distance: Floats, by_snps: bool, sheet: pd.DataFrame, measured: pd.DataFrame
) -> Finding:
    if not (compared := np.isfinite(distance)).any():
        return Finding("duplicates", "skipped", "There are too few samples or probes to compare.")
    ids = sheet.index
    measured["nearest"], measured["distance"] = ids[nearest].where(compared), np.where(compared, distance, np.nan)
    # A SNP's β is near 0, 0.5 or 1, so that two people differ by about 0.4.
    alike = distance < (0.12 if by_snps else max(0.005, 0.2 * np.median(distance[compared])))
    if donor := find_column(sheet, "donor"):
        alike &= sheet[donor].to_numpy() != sheet[donor].to_numpy()[nearest]
    pairs = sorted({(min(at, nearest[at]), max(at, nearest[at])) for at in np.flatnonzero(alike)})
    evidence = "the same genotypes at the SNP probes" if by_snps else "almost the same values"
    if not pairs:
        return Finding("duplicates", "ok", f"No two {'donors' if donor else 'samples'} have {evidence}.")
    shown = listing(f"{ids[one]} = {ids[other]}" for one, other in pairs)
    return Finding(
        "duplicates",
        "problem",
        f"{counted(len(pairs), 'pair')} of samples with {evidence}: {shown}.",
        f"If they are one person's, or twins', say so in a 'donor' column of the sheet. Else {_LEAVE_OUT}",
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
    return _verdict(
        "sex",
        sheet.index[compared & (recorded != inferred)],
        f"of {compared.sum():,} whose X and Y probes contradict the recorded sex",
        f"They may be mixed up, or the codes reversed. Trace them and {_CORRECT}, or {_LEAVE_OUT}",
        f"X and Y agree with the recorded sex in all {compared.sum():,} samples compared ({counts}).",
    )


def _reference(cohort: xr.Dataset, reference: ReferenceLike | None, measured: pd.DataFrame) -> Iterator[Finding]:
    if reference is None:
        yield Finding("reference", "skipped", "No reference is known to suit the tissue.", "Name one with --reference.")
        return
    try:
        load_reference(reference)  # A mistyped name is an error, not a finding.
        try:
            fitted = deconvolve(cohort, reference=reference, quiet=True)
        except InputError as error:
            yield Finding("reference", "problem", str(error), "Try another with --reference.")
            return
    except DownloadError as error:
        yield Finding("reference", "skipped", str(error))
        return
    measured["reference_coverage"], measured["fit_error"] = fitted["coverage"].values, fitted["fit_error"].values
    message = f"A typical sample has {np.median(fitted['coverage']):.0%} of the markers of {fitted.attrs['reference']}."
    if notes := fitted.attrs["provenance"]["notes"]:
        remedy = "Use a reference for this tissue and array, and ingest all the probes."
        failed = tuple(measured.index[fitted["reason"].values != ""])
        yield Finding("reference", "problem", " ".join([message, *notes]), remedy, failed)
    else:
        yield Finding("reference", "ok", message)


def _clocks(cohort: xr.Dataset, clocks: list[Clock], age: pd.Series, measured: pd.DataFrame) -> Iterator[Finding]:
    remedy = "Ingest all the probes, unfiltered, or choose a clock for this array."
    covered, predicted = [], pd.DataFrame(index=age.index)
    for clock in clocks:
        try:
            ages = predict(cohort, clocks=clock, quiet=True).isel(clock=0)
        except (InputError, DownloadError) as error:
            cause, _, _ = str(error).partition("\n")  # The rest is about the options of predict.
            yield Finding("clocks", "problem" if isinstance(error, InputError) else "skipped", cause, remedy)
            continue
        if (failed := ages["reason"].values != "").any():
            fault = f"without an age by {clock.name} (the first {ages['reason'].values[failed][0]})"
            yield _verdict("clocks", age.index[failed], fault, remedy, "")
        else:
            covered.append(f"{np.min(ages['coverage'].values):.0%} of {clock.name}")
        if clock.target == "age" and in_years(ages).all():
            predicted[clock.name] = ages["dnam_age"].values
    if covered:
        yield Finding("clocks", "ok", f"By weight, every sample has at least {', '.join(covered)}.")
    counts = predicted[age.notna()].count()
    if counts.any():
        measured["dnam_age"] = predicted[counts.idxmax()]
        yield _ages(age, measured, counts.idxmax())
    else:
        yield Finding("age", "skipped", "No sample has both a recorded age and a DNAm age.")


def _ages(age: pd.Series, measured: pd.DataFrame, clock: str) -> Finding:
    both = pd.DataFrame({"age": age, "dnam": measured["dnam_age"]}).dropna()
    offset = (both["dnam"] - both["age"]).median()
    remedy = f"The sheet's rows may be mixed up, or its ages in another unit. Trace them and {_CORRECT}"
    if len(both) >= 10:
        if both["age"].std() > 10 and both["dnam"].std() > 0 and (r := both.corr("spearman").iat[0, 1]) < 0.3:
            return Finding("age", "problem", f"DNAm age by {clock} hardly follows recorded age: r = {r:.2f}.", remedy)
        if abs(offset) > _LARGEST_OFFSET:
            message = f"DNAm age by {clock} is typically {offset:+.0f} years from recorded age."
            return Finding("age", "problem", message, f"The clock may not suit the tissue. {remedy}")
    far, limit = far_from_age(measured["dnam_age"], age)
    return _verdict(
        "age",
        far.index[far],
        f"whose DNAm age by {clock} is over {limit:.0f} years from what the recorded age leads one to expect",
        f"They may be mixed up, mistyped or tumours. Trace them and {_CORRECT}, or {_LEAVE_OUT}",
        f"DNAm age by {clock} is within {limit:.0f} years of what is expected in all {len(both):,} samples.",
    )
