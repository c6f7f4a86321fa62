"""The checks of whether a reference and clocks suit a cohort, and of DNAm age against recorded age."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.references import load_reference
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.notes import collecting, current_notes
from ctsdask.core.options import Where
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.description import describe
from ctsdask.methods.cell_types.analyses import deconvolve
from ctsdask.methods.cell_types.deconvolve import ReferenceLike
from ctsdask.methods.clocks.ages import far_from_age, in_years
from ctsdask.methods.clocks.analyses import predict
from ctsdask.methods.cohorts.findings import CORRECT, LEAVE_OUT, Finding, verdict

_LARGEST_OFFSET = 30  # years
_SAMPLES_FOR_A_TERM = 5


def reference_findings(
    cohort: xr.Dataset, reference: ReferenceLike, where: Where, measured: pd.DataFrame, panels: list[pd.DataFrame]
) -> Iterator[Finding]:
    """``measured`` has a row for each sample that meets ``where``, and gains the first reference's measures.

    ``panels`` gains the fractions.
    """
    try:
        with collecting(quiet=True):
            load_reference(reference)  # A mistyped name is an error, not a finding.
            of_the_file = current_notes()
        try:
            fitted = deconvolve(cohort, reference=reference, where=where, quiet=True)
        except InputError as error:
            yield Finding("reference", "problem", str(error), "Try another with --reference.")
            return
    except DownloadError as error:
        yield Finding("reference", "skipped", str(error))
        return
    if "fit_error" not in measured:
        measured["reference_coverage"], measured["fit_error"] = fitted["coverage"].values, fitted["fit_error"].values
    panels.append(pd.DataFrame(fitted["fraction"].values, measured.index))
    about = describe(fitted)
    message = f"A typical sample has {np.median(fitted['coverage']):.0%} of the markers of {about.reference}."
    if notes := [text for text in about.provenance["notes"] if text not in of_the_file]:
        remedy = "Use a reference for this tissue and array, and ingest all the probes."
        failed = tuple(measured.index[fitted["reason"].values != ""])
        yield Finding("reference", "problem", " ".join([message, *notes]), remedy, failed, (str(about.reference),))
    else:
        yield Finding("reference", "ok", message, tried=(str(about.reference),))


def clock_findings(
    cohort: xr.Dataset,
    clocks: list[Clock],
    where: Where,
    age: pd.Series,
    measured: pd.DataFrame,
    panels: list[pd.DataFrame],
) -> Iterator[Finding]:
    if not clocks:
        yield Finding("age", "skipped", "No clock was tried.")
        return
    remedy = "Ingest all the probes, unfiltered, or choose a clock for this array."
    covered, predicted = {}, pd.DataFrame(index=age.index)
    for clock in clocks:
        try:
            ages = predict(cohort, clocks=clock, where=where, quiet=True).isel(clock=0)
        except (InputError, DownloadError) as error:
            cause, _, _ = str(error).partition("\n")  # The rest is about the options of predict.
            yield Finding("clocks", "problem" if isinstance(error, InputError) else "skipped", cause, remedy)
            continue
        if (failed := ages["reason"].values != "").any():
            what = "an age" if clock.is_age else "a score"
            fault = f"without {what} by {clock.name} (the first {ages['reason'].values[failed][0]})"
            yield replace(verdict("clocks", age.index[failed], fault, remedy, ""), tried=(clock.name,))
        else:
            covered[clock.name] = f"{np.min(ages['coverage'].values):.0%} of {clock.name}"
        if clock.target == "age" and in_years(ages).all():
            predicted[clock.name] = ages["dnam_age"].values
    if covered:
        message = f"By weight, every sample has at least {', '.join(covered.values())}."
        yield Finding("clocks", "ok", message, tried=tuple(covered))
    counts = predicted[age.notna()].count()
    if counts.any():
        measured["dnam_age"] = predicted[counts.idxmax()]
        yield _ages(age, measured, counts.idxmax(), panels)
    else:
        yield Finding("age", "skipped", "No sample has both a recorded age and a DNAm age.")


def _ages(age: pd.Series, measured: pd.DataFrame, clock: str, panels: list[pd.DataFrame]) -> Finding:
    both = pd.DataFrame({"age": age, "dnam": measured["dnam_age"]}).dropna()
    offset = (both["dnam"] - both["age"]).median()
    remedy = f"The sheet's rows may be mixed up, or its ages in another unit. Trace them and {CORRECT}"
    if len(both) >= 10:
        if both["age"].std() > 10 and both["dnam"].std() > 0 and (r := both.corr("spearman").iat[0, 1]) < 0.3:
            return Finding("age", "problem", f"DNAm age by {clock} hardly follows recorded age: r = {r:.2f}.", remedy)
        if abs(offset) > _LARGEST_OFFSET:
            message = f"DNAm age by {clock} is typically {offset:+.0f} years from recorded age."
            return Finding("age", "problem", message, f"The clock may not suit the tissue. {remedy}")
    far, limit = far_from_age(measured["dnam_age"], age)
    for fractions in panels[:1] if far.any() else []:
        far &= ~_explained(measured["dnam_age"], age, fractions, far)
    return verdict(
        "age",
        far.index[far],
        f"whose DNAm age by {clock} is over {limit:.0f} years from what the recorded age leads one to expect",
        f"They may be mixed up, mistyped or tumours. Trace them and {CORRECT}, or {LEAVE_OUT}",
        f"DNAm age by {clock} is within {limit:.0f} years of what is expected in all {len(both):,} samples.",
    )


def _explained(predicted: pd.Series, age: pd.Series, fractions: pd.DataFrame, far: pd.Series) -> pd.Series:
    """Which samples have the DNAm age that their cells lead one to expect, by a fit to those that are not ``far``.

    A clock of one cell type follows age less steeply where that type is scarce. None is explained where the fractions
    take less than a fifth off the variance about the line on age.
    """
    by_type = np.column_stack([fractions, fractions.mul(age, axis=0)])
    fitted = (np.isfinite(by_type).all(axis=1) & predicted.notna() & ~far).to_numpy()
    if fitted.sum() < _SAMPLES_FOR_A_TERM * by_type.shape[1]:
        return far & False
    variances = []
    for terms in (np.column_stack([np.ones(len(age)), age]), by_type):
        gap = predicted - terms @ np.linalg.lstsq(terms[fitted], predicted[fitted])[0]
        variances.append((gap[fitted] ** 2).sum() / (fitted.sum() - terms.shape[1]))
    return (gap.abs() < 4 * np.sqrt(variances[1])) & (variances[1] < 0.8 * variances[0])
