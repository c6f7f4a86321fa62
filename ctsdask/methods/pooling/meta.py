"""Pooling effects across cohorts."""

from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.effects import SeveralEffects, common_name, open_effects
from ctsdask.inputs.fingerprints import kept_fingerprint
from ctsdask.inputs.probes import kept_rows
from ctsdask.kernels.pooling import averages_over_tau2
from ctsdask.kinds.description import Description, make_result
from ctsdask.methods.pooling import comparable
from ctsdask.methods.pooling.blocks import Pooling, pool_rows
from ctsdask.methods.pooling.priors import heterogeneity_source
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.methods.pooling.subgroups import ALL, subgroup_column, subgroup_labels
from ctsdask.methods.pooling.variables import add_tests, by_cohort, by_test, correlation


def pool_effects(effects: SeveralEffects, options: Options) -> xr.Dataset:
    """The work of ``meta``."""
    classic, leave_one_out, min_cohorts = bool(options.classic), bool(options.leave_one_out), options.min_cohorts
    allow = comparable.allowed(options.allow)
    stack = Stack(open_effects(effects, options.result, subgroup_column(options.subgroups)))
    cohorts = stack.cohorts
    if len(cohorts) < 2:
        raise InputError(
            f"There is only the cohort {cohorts[0].name!r} to pool. Give more, or a result made with --by."
        )
    if not 1 <= min_cohorts <= len(cohorts):
        raise InputError(f"--min-cohorts must be from 1 to {len(cohorts)}, the number of cohorts, not {min_cohorts}.")
    signs, contrast = comparable.compare(stack, allow, options.baseline, options.values)
    scales = comparable.units_per_sd(stack) if options.per_sd else np.ones(int(np.prod(stack.shape)))
    scales = scales * (outside := comparable.outside_training(stack, allow))
    coords = comparable.clock_coords(stack, options.per_sd) | stack.labels
    labels = subgroup_labels(cohorts, options.subgroups)
    if not classic:
        _note_freedom(cohorts)

    by_cpg = "cpg" in stack.cpgs.dims
    if options.exclude and not by_cpg:
        raise InputError("--exclude leaves out CpGs, and these effects are not of CpGs.")
    if options.correct and not by_cpg:
        raise InputError("--correct learns from the CpGs that have no effect, and these effects are not of CpGs.")
    kept = kept_rows(stack.cpgs, options.exclude)
    cpgs = stack.cpgs if kept is None else stack.cpgs.isel(cpg=kept)
    rows = np.arange(cpgs.sizes.get("cpg", 1)) if kept is None else kept
    levels = sorted(set(labels))
    groups = np.array([[True] * len(cohorts), *([label == level for label in labels] for level in levels)])
    reader = stack.reader(signs[:, None] / scales)
    pooling = Pooling.prepare(stack, reader, rows, groups, options)
    test = pooling.options
    method: dict[str, Any] = {"inference": "classic" if classic else "calibrated"}
    method |= {"heterogeneity": heterogeneity_source(pooling.priors, groups[0])} if averages_over_tau2(**test) else {}
    values, histograms = pool_rows(pooling, reader, rows)
    _check_coverage(values["k"][:, 0], len(cohorts), min_cohorts)
    add_tests(values, stack, bool(options.per_sd))

    names = [cohort.name for cohort in cohorts]
    parameters = test | method | {"leave_one_out": leave_one_out, "subgroups": labels}
    parameters |= {"per_sd": bool(options.per_sd), "min_cohorts": int(min_cohorts)}
    parameters |= {"baseline": None if options.baseline is None else str(options.baseline)}
    parameters |= {"allow": allow, "kept_cpgs": kept_fingerprint(stack.cpgs, kept)}
    parameters |= {name: value for name in ("correct", "values") if (value := getattr(options, name))}
    inputs = {"cohorts": names, "effects": stack.fingerprints, "signs": signs.tolist()}
    record = provenance("meta", parameters, inputs | {"cpgs": ids_fingerprint(cpgs.indexes["cpg"]) if by_cpg else None})

    variables = by_test(values, stack, pooling, reader, rows, record["fingerprint"])
    variables |= by_cohort(stack, pooling, histograms)
    if pooling.joint:
        variables["correlation"] = correlation(stack, pooling.joint)
        coords["other_type"] = stack.labels["cell_type"]

    pooled = zip(cohorts, np.isfinite(outside).sum(axis=1), strict=True)
    samples = [cohort.sampled.group.get("samples", np.nan) if used else 0 for cohort, used in pooled]
    coords |= {**cpgs.coords, "cohort": names, "samples": ("cohort", samples), "reversed": ("cohort", signs < 0)}
    coords |= {"subgroup": [ALL, *levels], "cohort_subgroup": ("cohort", labels)} if labels else {}
    named = {key: value for key, value in parameters.items() if key not in method} | {"cohorts": names}
    about = Description(
        kind="effects",
        name=default_name(["meta", common_name([cohort.about for cohort in cohorts])], named),
        provenance=record,
        cohort="pooled",
        # So that none of them is pooled with this result again.
        members=sorted({each for cohort in cohorts for each in cohort.sampled.cohorts}),
        samples=None if np.isnan(samples).any() else int(sum(samples)),
        **_agreed(cohorts) | contrast | test | method,
    )
    return make_result(about, variables, coords)


def _agreed(cohorts: list[Cohort]) -> dict[str, Any]:
    """The fields of their descriptions on which the cohorts that say anything agree, or have been allowed to differ."""
    agreed = {}
    for key in ("outcome", "phenotype", "phenotype_unit", "time", "interaction", "panel", "tissue", "covariates"):
        said = [value for cohort in cohorts if (value := getattr(cohort.about, key)) not in (None, ())]
        if said and (key not in ("tissue", "covariates") or all(each == said[0] for each in said)):
            agreed[key] = said[0]
    return agreed | ({"outcome": "score"} if any(cohort.about.outcome == "score" for cohort in cohorts) else {})


def _note_freedom(cohorts: list[Cohort]) -> None:
    if guessed := [cohort.name for cohort in cohorts if "df" not in cohort.has and "n" in cohort.has]:
        note(f"No df is given for {listing(guessed)}, so it is taken as n − 2.")
    if unknown := [cohort.name for cohort in cohorts if not cohort.has & {"df", "n"}]:
        note(f"No df or n is given for {listing(unknown)}, so their errors are taken as known.")


def _check_coverage(k: np.ndarray, cohorts: int, least: int) -> None:
    if k.max() < max(2, least):
        raise InputError(
            f"No test is in {max(2, least)} or more of the cohorts, so there is nothing to pool. "
            "Check that they name their CpGs, cell types or clocks alike, and have estimates and errors."
        )
    if partly := int(((k > 0) & (k < cohorts)).sum()):
        note(
            f"{partly:,} of {counted(len(k), 'test')} are not in all {cohorts} cohorts, and {(k == 1).sum():,} in "
            "only one; see k."
        )
