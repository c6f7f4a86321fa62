"""Applying clocks to a cohort."""

import inspect
import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.clocks import clock_names, is_published, load_clock, members
from ctsdask.catalog.downloaded_clocks import DOWNLOADED
from ctsdask.catalog.tissues import named_tissue, note_other_tissue
from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import as_list, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.engine.blocks import map_blocks
from ctsdask.files.paths import is_file
from ctsdask.inputs.columns import as_levels, recorded_age
from ctsdask.inputs.fingerprints import cohort_inputs, kept_fingerprint, variant
from ctsdask.inputs.probes import kept_rows
from ctsdask.inputs.samples import Selection, select, split
from ctsdask.inputs.seen import seen_by
from ctsdask.kernels.clock_sums import sample_moments
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import Plain, ScaleSample, Standardise
from ctsdask.kinds.cohort import beta_of, cohort_column, find_column
from ctsdask.kinds.description import Description
from ctsdask.kinds.scores import scores_of
from ctsdask.methods.cell_types.fractions import optional_fractions
from ctsdask.methods.clocks.ages import prediction_variables
from ctsdask.methods.clocks.analyses import predict
from ctsdask.methods.clocks.gaps import Filler, Filling, judge_gap
from ctsdask.methods.clocks.input_steps import Group, scoring_of
from ctsdask.methods.clocks.intrinsic import Standardiser, fractions_used
from ctsdask.methods.clocks.options import Clocks
from ctsdask.methods.clocks.scoring import Scored, Scoring, predictions, score

_OUTSIDE_AGES = 0.1


def predict_ages(cohort: xr.Dataset, options: Options) -> xr.Dataset:
    """The work of ``predict``."""
    missing, scale = options.missing, options.scale
    beta_of(cohort)
    loaded, optional = load_clocks(options.clocks)
    selection = select(cohort, options.where, options.by)
    groups, grouping = _groups(selection, options.sorted)
    given = optional_fractions(cohort, options.fractions, options.merge)
    standardiser = Standardiser(cohort, selection.sheet, given, options.sorted)
    kept = kept_rows(cohort, options.exclude)

    shape = len(selection.sheet), len(loaded)
    ages, coverage, counts = np.full((3, *shape), np.nan)
    reason = np.full(shape, "lacks the cell fractions or a covariate", dtype=object)
    jobs: list[tuple[int, Scoring]] = []
    for column, clock in enumerate(loaded):
        errors = []
        for prefix, samples in groups.items():
            try:
                jobs.append((column, scoring_of(clock, Group(samples, prefix, standardiser, missing != "drop", scale))))
            except (InputError, DownloadError) as error:
                errors.append(error)
                reason[samples, column] = str(error)
        if len(errors) == len(groups) and clock.name not in optional:
            raise errors[0]

    scaled = any(isinstance(job.clock.input, ScaleSample) for _, job in jobs)
    moments = sum(map_blocks(_block_moments, beta_of(cohort), rows=kept, label="sample means")) if scaled else None
    scored, filler, filled = _sums(cohort, [job for _, job in jobs], kept, options.normalise), Filler(), []
    for (column, job), found in zip(jobs, scored, strict=True):
        sums, cells = found.sums, (job.samples, column)
        coverage[cells] = np.minimum(sums.size / np.abs(job.clock.weights).sum(), 1).round(12)
        counts[cells] = sums.count / len(job.clock.cpgs)
        reason[cells] = _coverage_reasons(coverage[cells], found.background, options.min_coverage)
        covered = job.samples[reason[cells] == ""]
        if not covered.size:
            continue
        tissue = named_tissue(cohort, selection.sheet.iloc[job.samples])
        filling = filler.filling(job.clock, found.means, tissue) if job.fill and found.means is not None else Filling()
        if job.whole and (lacking := len(job.clock.cpgs) - int(sums.count.max())):
            rule = "are left out" if job.whole.fill is None else "take the cohort's means, or else the clock's own"
            note(f"{job.clock.name}: every sample lacks at least {lacking:,} of its CpGs, which {rule}.")
        ages[cells], shift = predictions(job, sums, moments, filling.total, filling.doubt)
        if refusal := judge_gap(job.clock, filling, shift, strict=missing == "fill"):
            reason[covered, column] = refusal
        elif filling.sources:
            filled.append(round(filling.total, 6))
    reason[(reason == "") & ~np.isfinite(ages)] = "has values from which the clock gives no finite number"
    ages[reason != ""] = np.nan

    chosen = cohort.isel(sample=selection.chosen)
    values = {"coverage": coverage, "cpg_coverage": counts, "reason": reason}
    recorded = recorded_age(selection.sheet)[selection.chosen]
    unscored = [c.name for c, why in zip(loaded, reason[selection.chosen].T, strict=True) if (why != "").all()]
    if passed_over := [name for name in unscored if name in optional]:
        note(f"No sample can be scored by {listing(passed_over, 40)}. Name one in --clocks to be told why.")
    seen = {clock.name: own for clock in loaded if (own := seen_by(clock, cohort)[selection.chosen]).any()}
    partly = {name: chosen.indexes["sample"][own].tolist() for name, own in seen.items() if not own.all()}
    for column, clock in enumerate(loaded):
        if clock.name not in passed_over:
            _note_caveats(clock, chosen, recorded, reason[selection.chosen, column], clock.name in seen)
    names = [clock.name for clock in loaded]
    coords: dict[Any, Any] = {
        "clock": names,
        "unit": ("clock", [clock.unit for clock in loaded]),
        "target": ("clock", [clock.target for clock in loaded]),
        "relative": ("clock", [isinstance(clock.input, Standardise) and scale == "cohort" for clock in loaded]),
        **selection.group_coords(),
    }
    of_age = np.array([clock.is_age for clock in loaded])
    coords |= {} if of_age.all() else {"is_age": ("clock", of_age)}
    variables = prediction_variables(ages[selection.chosen], of_age)
    variables |= {name: (("sample", "clock"), array[selection.chosen]) for name, array in values.items()}
    if any(isinstance(clock.input, Standardise) for clock in loaded):
        coords["own_type"], used = fractions_used(jobs, shape)
        variables["own_fraction"] = ("sample", "clock", "own_type"), used[selection.chosen]
    parameters = {
        "missing": missing,
        "min_coverage": options.min_coverage,
        "sorted": options.sorted,
        "scale": scale,
        "normalise": options.normalise,
        "where": selection.where,
        "by": selection.by,
        "fractions": given and [given.label, given.name_options()],
        "kept_cpgs": kept_fingerprint(cohort, kept),
    }
    defaults = inspect.signature(predict).parameters
    rest = {key: value for key, value in parameters.items() if value != getattr(defaults.get(key), "default", None)}
    rest |= {"subset": variant(cohort), "own": [clock.fingerprint for clock in loaded if not is_published(clock)]}
    columns = [*selection.columns, *grouping, *(given.columns if given else [])]
    inputs = cohort_inputs(cohort, selection.sheet, columns) | (given.inputs() if given else {})
    inputs["clocks"] = {clock.name: clock.fingerprint for clock in loaded}
    inputs |= {"filled": filled} if filled else {}
    word = "ages" if of_age.any() else "scores"
    about = Description(
        kind="ages",
        name=default_name([word, *(["all"] if optional else []), *(n for n in names if n not in optional)], rest),
        provenance=provenance("predict", {"clocks": names, **parameters}, inputs),
        scored_apart=grouping,
        trained_here=list(seen),
        trained_samples=partly,
    )
    return scores_of(chosen, about, variables, coords)


def load_clocks(clocks: Clocks) -> tuple[list[Clock], set[str]]:
    """The clocks, and the names of those that came only through ``all``."""
    if isinstance(clocks, str) and ("#" in clocks or not is_file(clocks)):  # is_file ignores all after a #
        clocks = as_list(clocks)
    items = [clocks] if isinstance(clocks, str | os.PathLike | Clock) else list(clocks)
    named = [item for item in items if not (isinstance(item, str) and item.casefold() == "all")]
    loaded: dict[str, Clock] = {}
    for clock in (load_clock(member) for item in named for member in members(item)):
        if (first := loaded.setdefault(clock.name, clock)) is not clock and first.fingerprint != clock.fingerprint:
            raise InputError(f"Two different clocks are called {clock.name!r}. Change the name of one.")
    optional = [name for name in clock_names() if name not in loaded and len(named) < len(items)]
    if not (loaded or optional):
        raise InputError(f"Name a clock, or 'all': {listing(clock_names(), 40)}.")
    return [*loaded.values(), *map(load_clock, optional)], set(optional)


def _groups(selection: Selection, sorted_cells: bool) -> tuple[dict[str, Positions], list[str]]:
    """The samples that belong together, by the prefix for messages about them; and the columns that say so."""
    sheet = selection.sheet
    apart = [selection.by, cohort_column(sheet), find_column(sheet, "tissue")]
    apart.append(find_column(sheet, "cell_type") if sorted_cells else None)
    columns = [name for name in dict.fromkeys(apart) if name and sheet[name].iloc[selection.chosen].nunique() > 1]
    if not columns:
        return {"": selection.chosen}, []
    if columns != [selection.by]:
        note(f"Samples that differ in {listing(columns)} are filled and standardised apart.")
    labels = pd.DataFrame({name: f"{name} = " + as_levels(sheet[name]).fillna("unknown") for name in columns})
    return split(selection.chosen, "In " + labels.agg(", ".join, axis=1) + ": "), columns


def _sums(cohort: xr.Dataset, jobs: list[Scoring], kept: Positions | None, normalise: bool) -> list[Scored]:
    if not normalise:
        return score(cohort, jobs, kept)
    from ctsdask.methods.clocks.normalisation import normalised, standard_values

    probes = set(standard_values().index)
    suits = [isinstance(job.clock.input, Plain) and probes.issuperset(job.clock.cpgs) for job in jobs]
    within, others = ([job for job, fit in zip(jobs, suits, strict=True) if fit == kind] for kind in (True, False))
    names = listing(dict.fromkeys(job.clock.name for job in others))
    if not within:
        raise InputError(f"Horvath's normalisation does not cover the CpGs of {names}. Leave out --normalise.")
    if others:
        note(f"Not normalised, as the gold standard lacks some of their CpGs: {names}.")
    cpgs = pd.Index([cpg for job in within for cpg in job.clock.cpgs]).unique()
    sums = {True: iter(score(normalised(cohort, cpgs, kept), within)), False: iter(score(cohort, others, kept))}
    return [next(sums[fit]) for fit in suits]


def _block_moments(block: np.ndarray, span: slice) -> Floats:
    return sample_moments(block)


def _coverage_reasons(coverage: Floats, background: Floats | None, least: float) -> np.ndarray:
    reasons = np.full(len(coverage), "", dtype=object)
    for shares, whole in ((background, "the probes that it is normalised on"), (coverage, "the clock's weight")):
        if shares is not None:
            low = (shares < least) | (shares == 0)
            reasons[low] = [
                f"has {np.floor(share * 100):.0f}% of {whole}, and --min-coverage asks for {least:.0%}"
                for share in shares[low]
            ]
    return reasons


def _note_caveats(clock: Clock, chosen: xr.Dataset, recorded: Floats, reasons: np.ndarray, seen: bool) -> None:
    if clock.name in DOWNLOADED and is_published(clock):
        note(f"{clock.name}: {clock.terms}")
    failed = np.flatnonzero(reasons != "")
    if failed.size:
        first = f"{chosen.indexes['sample'][failed[0]]}: {reasons[failed[0]]}"
        what = "age" if clock.is_age else "score"
        note(f"{clock.name}: no {what} for {failed.size:,} of {counted(len(reasons), 'sample')} ({first})")
    if failed.size == len(reasons):
        return
    note_other_tissue(chosen, clock.tissues, clock.name)
    if seen:
        note(
            f"{clock.name} was trained on samples of this cohort. In those it looks more accurate than it is"
            + (", and accelerations are too small." if clock.is_age else ".")
        )
    if clock.training_ages:
        low, high = clock.training_ages
        recorded = recorded[~np.isnan(recorded)]
        outside = np.count_nonzero((recorded < low - 1) | (recorded > high + 1))
        if outside > _OUTSIDE_AGES * len(recorded):
            note(f"{clock.name} was trained on ages {low:g} to {high:g}; {outside:,} of {len(recorded):,} lie outside.")
