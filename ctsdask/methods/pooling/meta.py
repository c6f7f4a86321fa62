"""Pooling effects across cohorts."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.engine.scheduler import on_threads
from ctsdask.inputs.effects import SeveralEffects, common_name, open_effects
from ctsdask.inputs.fingerprints import kept_fingerprint
from ctsdask.inputs.probes import kept_rows
from ctsdask.kernels.inflation import inflation
from ctsdask.kernels.pooling import averages_over_tau2
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.description import Description, make_result
from ctsdask.methods.pooling import comparable
from ctsdask.methods.pooling.blocks import Pooling, on_demand, pool_rows
from ctsdask.methods.pooling.joint import simes
from ctsdask.methods.pooling.priors import heterogeneity_source
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.methods.pooling.subgroups import ALL, subgroup_column, subgroup_labels

_ORDER = ("estimate", "se", "t", "df", "p", "fdr", "n", "ci_low", "ci_high", "tau2", "q", "q_p", "i2", "k")
_RATIOS = {"": "estimate", "_low": "ci_low", "_high": "ci_high"}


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
    test, joint, correction = pooling.options, pooling.joint, pooling.correction
    method: dict[str, Any] = {"inference": "classic" if classic else "calibrated"}
    method |= {"heterogeneity": heterogeneity_source(pooling.priors, groups[0])} if averages_over_tau2(**test) else {}
    values, histograms = pool_rows(pooling, reader, rows)
    _check_coverage(values["k"][:, 0], len(cohorts), min_cohorts)
    values["fdr"] = _fdr(values["p"].reshape(len(rows) if by_cpg else len(values["p"]), -1))
    if "term" in stack.labels and not (by_cpg and "cell_type" in stack.labels):
        by_term = values["p"].reshape(-1, stack.shape[-1], len(groups))
        values["joint_p"] = np.column_stack([simes(by_term[..., group]) for group in range(len(groups))])
    if not by_cpg and any(map(comparable.is_cox, cohorts)):
        ratio = "hazard_ratio_per_sd" if options.per_sd else "hazard_ratio"
        values |= {ratio + end: np.exp(values[name]) for end, name in _RATIOS.items()}
    if "joint_p" in values:
        values["joint_fdr"] = _fdr(values["joint_p"])

    names = [cohort.name for cohort in cohorts]
    parameters = test | method | {"leave_one_out": leave_one_out, "subgroups": labels}
    parameters |= {"per_sd": bool(options.per_sd), "min_cohorts": int(min_cohorts)}
    parameters |= {"baseline": None if options.baseline is None else str(options.baseline)}
    parameters |= {"allow": allow, "kept_cpgs": kept_fingerprint(stack.cpgs, kept)}
    parameters |= {name: value for name in ("correct", "values") if (value := getattr(options, name))}
    inputs = {"cohorts": names, "effects": stack.fingerprints, "signs": signs.tolist()}
    record = provenance("meta", parameters, inputs | {"cpgs": ids_fingerprint(cpgs.indexes["cpg"]) if by_cpg else None})

    # Effects that are not by CpG have been pooled as one row, and those without subgroups as one group.
    keys, shape, variables = ("cpg", *stack.labels), (len(rows), *stack.shape), {}

    def add(name: str, last: str, array: Any) -> None:
        sizes = {dim: size for dim, size in zip(keys, shape, strict=True) if dim not in _lacks(name, by_cpg)}
        dims, array = (*sizes, last), array.reshape(*sizes.values(), -1)
        if last == "subgroup" and array.shape[-1] == 1:
            dims, array = dims[:-1], array[..., 0]
        variables[name] = (dims, array) if by_cpg else (dims[1:], np.asarray(array[0]))

    for name in dict.fromkeys([*_ORDER, *values]):
        add(name, "subgroup", values[name])
    later = {f"cohort_{name}": partial(pooling.given, name) for name in ("estimate", "se")}
    later |= {f"without_{name}": partial(pooling.without, name) for name in ("estimate", "se", "p") if leave_one_out}
    token = record["fingerprint"]
    add("direction", "subgroup", on_demand(pooling.direction, reader, rows, (*shape, len(groups)), token, object))
    for name, kernel in later.items():
        add(name, "cohort", on_demand(kernel, reader, rows, (*shape, len(cohorts)), f"{token}/{name}"))
    by_cohort = {"inflation": inflation(histograms)} if by_cpg else {}
    if correction:
        found = {"inflation": correction.inflation, "null_mean": correction.mean, "null_sd": correction.sd}
        by_cohort = {name: array[:, : correction.labels] for name, array in found.items()}
        by_cohort["inflation_after"] = inflation(histograms)
    by_cohort |= {name: stack.by_cohort(name) for name in ("slope", "sd") if "clock" in stack.labels}
    if (trained := comparable.trained_on(stack)).any():
        by_cohort["trained_on"] = trained.astype(float)
    for name, array in by_cohort.items():
        variables[name] = ("cohort", *stack.labels), array.reshape(len(cohorts), *stack.shape)
    if joint:
        present = {"term": "term" in stack.labels, "subgroup": len(groups) > 1}
        dims = ("cell_type", "other_type", *(dim for dim, there in present.items() if there))
        variables["correlation"] = (
            dims,
            joint.correlation[:, :, *(slice(None) if there else 0 for there in present.values())],
        )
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


def _lacks(name: str, by_cpg: bool) -> list[str]:
    """The dimensions of the estimate that a variable does not have."""
    if name in ("joint_p", "joint_fdr"):
        return ["cell_type", "term"] if by_cpg else ["term"]
    return ["cell_type"] if name == "joint_widening" else []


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


def _fdr(p: Floats) -> Floats:
    """Each column is a family."""
    fdr = np.empty_like(p)

    def adjust(column: int) -> None:
        fdr[:, column] = benjamini_hochberg(np.ascontiguousarray(p[:, column]))

    on_threads([partial(adjust, column) for column in range(p.shape[1])])
    return fdr
