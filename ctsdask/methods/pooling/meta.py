"""Pooling effects across cohorts."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.choices import MODELS
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, choose, counted, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import default_name, ids_fingerprint, provenance
from ctsdask.engine.scheduler import RunOptions, on_threads, running
from ctsdask.inputs.effects import SeveralEffects, open_effects
from ctsdask.inputs.fingerprints import kept_fingerprint
from ctsdask.inputs.probes import Exclude, kept_rows
from ctsdask.kernels.inflation import inflation
from ctsdask.kernels.pooling import averages_over_tau2
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.effects import make_effects
from ctsdask.methods.pooling import comparable
from ctsdask.methods.pooling.blocks import Pooling, given, on_demand, pool_rows, selections
from ctsdask.methods.pooling.priors import fit_priors, heterogeneity_source
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.methods.pooling.subgroups import ALL, Subgroups, subgroup_column, subgroup_labels

_ORDER = ("estimate", "se", "t", "df", "p", "fdr", "n", "ci_low", "ci_high", "tau2", "q", "q_p", "i2", "k")


def meta(
    effects: SeveralEffects,
    *,
    result: Names = None,
    model: str = "reml",
    classic: bool = False,
    hartung_knapp: bool = False,
    leave_one_out: bool = False,
    subgroups: Subgroups = None,
    per_sd: bool = False,
    baseline: object = None,
    min_cohorts: int = 1,
    exclude: Exclude = None,
    allow: Names = None,
    **run: Unpack[RunOptions],
) -> xr.Dataset:
    """Pool effects by inverse variance: each CpG, cell type or clock over the cohorts that have it.

    Parameters
    ----------
    effects
        Results of ``celldmc``, ``ewas`` or ``associate``, stores, files from ``share``, or tables with an
        estimate and its error. One with several cohorts will do. A dict gives the cohorts other names.
    result
        The name of the result in the stores, where they have several.
    model
        ``"reml"`` or ``"dl"`` (DerSimonian and Laird) for random effects, or ``"fixed"``: ``method`` of
        ``metafor::rma``.
    classic
        Take τ² and each standard error as known, as metafor and METAL do. By default the test allows for the
        cohorts' degrees of freedom, and averages over the values of τ² that the data leave open.
    hartung_knapp
        ``test = "knha"`` in place of that average. Unless ``classic``, it never narrows an interval.
    leave_one_out
        Pool again without each cohort in turn.
    subgroups
        A column that has one value in each cohort, or a dict or file that gives each cohort's subgroup.
    per_sd
        Divide each clock's effect by its standard deviation in the cohort.
    baseline
        The level to compare with; by default that of the first cohort. Opposite contrasts are reversed.
    min_cohorts
        A test that fewer cohorts have gets no estimate.
    allow
        What would be refused: ``"phenotype"`` (other names of it or its levels), ``"panel"`` (other cell
        types) or ``"overlap"`` (shared samples or donors). ``"training"`` keeps a clock's test in a cohort
        that it was trained on, which is otherwise left out.
    exclude, scheduler, workers, quiet
        As for ``celldmc``.

    Returns
    -------
    Effects, with ``ci_low``, ``ci_high``, ``tau2``, ``q``, ``q_p``, ``i2``, ``k`` and ``direction``. Along ``cohort``
    too: ``cohort_estimate`` and ``cohort_se``, ``inflation`` for CpGs, and ``slope`` for clocks. ``subgroups`` adds
    the dimension ``subgroup``, ``subgroup_q`` and ``subgroup_p``. ``leave_one_out`` adds ``loo_low``, ``loo_high`` and
    ``loo_p``, and by cohort ``without_estimate``, ``without_se`` and ``without_p``. In a large result, ``direction``
    and what is by CpG and cohort are lazy, and read the inputs again. The attribute ``inference`` is
    ``"calibrated"`` or ``"classic"``.
    """
    options: dict[str, Any] = {
        "model": choose(model, MODELS, "model"),
        "classic": bool(classic),
        "hartung_knapp": bool(hartung_knapp),
    }
    allow = comparable.allowed(allow)
    with running(**run):
        stack = Stack(open_effects(effects, result, subgroup_column(subgroups)))
        cohorts = stack.cohorts
        if len(cohorts) < 2:
            raise InputError(
                f"There is only the cohort {cohorts[0].name!r} to pool. Give more, or a result made with --by."
            )
        if not 1 <= min_cohorts <= len(cohorts):
            raise InputError(
                f"--min-cohorts must be from 1 to {len(cohorts)}, the number of cohorts, not {min_cohorts}."
            )
        signs, contrast = comparable.compare(cohorts, allow, baseline)
        scales = comparable.standard_deviations(stack) if per_sd else np.ones(int(np.prod(stack.shape)))
        scales = scales * (outside := comparable.outside_training(stack, allow))
        coords = comparable.clock_coords(stack, per_sd) | stack.labels
        labels = subgroup_labels(cohorts, subgroups)
        if not classic:
            _note_freedom(cohorts)

        by_cpg = "cpg" in stack.cpgs.dims
        if exclude and not by_cpg:
            raise InputError("--exclude leaves out CpGs, and these effects are not of CpGs.")
        kept = kept_rows(stack.cpgs, exclude)
        cpgs = stack.cpgs if kept is None else stack.cpgs.isel(cpg=kept)
        rows = np.arange(cpgs.sizes.get("cpg", 1)) if kept is None else kept
        levels = sorted(set(labels))
        groups = np.array([[True] * len(cohorts), *([label == level for label in labels] for level in levels)])
        reader, averaging = stack.reader(signs[:, None] / scales), averages_over_tau2(**options)
        # Tests of clocks or fractions are few and strongly correlated, so they learn nothing from each other.
        priors = fit_priors(reader, rows, selections(groups, leave_one_out)) if averaging and by_cpg else {}
        pooling = Pooling(options, groups, leave_one_out, min_cohorts, priors)
        method = {"inference": "classic" if classic else "calibrated"}
        method |= {"heterogeneity": heterogeneity_source(priors, groups[0])} if averaging else {}
        values, histograms = pool_rows(pooling, reader, rows)
        _check_coverage(values["k"][:, 0], len(cohorts), min_cohorts)
        values["fdr"] = _fdr(values["p"].reshape(len(rows) if by_cpg else len(values["p"]), -1))

        names = [cohort.name for cohort in cohorts]
        parameters = options | method | {"leave_one_out": bool(leave_one_out), "subgroups": labels}
        parameters |= {"per_sd": bool(per_sd)}
        parameters |= {"baseline": None if baseline is None else str(baseline), "min_cohorts": int(min_cohorts)}
        parameters |= {"allow": allow, "kept_cpgs": kept_fingerprint(stack.cpgs, kept)}
        inputs = {"cohorts": names, "effects": stack.fingerprints, "signs": signs.tolist()}
        record = provenance(
            "meta", parameters, inputs | {"cpgs": ids_fingerprint(cpgs.indexes["cpg"]) if by_cpg else None}
        )

        # Effects that are not by CpG have been pooled as one row, and those without subgroups as one group.
        keys, shape, variables = ("cpg", *stack.labels), (len(rows), *stack.shape), {}

        def add(name: str, last: str, array: Any) -> None:
            dims, array = (*keys, last), array.reshape(*shape, -1)
            if last == "subgroup" and array.shape[-1] == 1:
                dims, array = dims[:-1], array[..., 0]
            variables[name] = (dims, array) if by_cpg else (dims[1:], np.asarray(array[0]))

        for name in dict.fromkeys([*_ORDER, *values]):
            add(name, "subgroup", values[name])
        later = {"cohort_estimate": partial(given, "estimate"), "cohort_se": partial(given, "se")}
        later |= {
            f"without_{name}": partial(pooling.without, name) for name in ("estimate", "se", "p") if leave_one_out
        }
        token = record["fingerprint"]
        add("direction", "subgroup", on_demand(pooling.direction, reader, rows, (*shape, len(groups)), token, object))
        for name, kernel in later.items():
            add(name, "cohort", on_demand(kernel, reader, rows, (*shape, len(cohorts)), f"{token}/{name}"))
        by_cohort = {"inflation": inflation(histograms)} if by_cpg else {}
        by_cohort |= {name: stack.by_cohort(name) for name in ("slope", "sd") if "clock" in stack.labels}
        if (trained := comparable.trained_on(stack)).any():
            by_cohort["trained_on"] = trained.astype(float)
        for name, array in by_cohort.items():
            variables[name] = ("cohort", *stack.labels), array.reshape(len(cohorts), *stack.shape)

        pooled = zip(cohorts, np.isfinite(outside).sum(axis=1), strict=True)
        samples = [cohort.sampled.group.get("samples", np.nan) if used else 0 for cohort, used in pooled]
        coords |= {**cpgs.coords, "cohort": names, "samples": ("cohort", samples), "reversed": ("cohort", signs < 0)}
        coords |= {"subgroup": [ALL, *levels], "cohort_subgroup": ("cohort", labels)} if labels else {}
        about = _about(cohorts) | contrast | options | method
        about["samples"] = None if np.isnan(samples).any() else sum(samples)
        first = cohorts[0].about
        words: list[Any] = [
            "meta",
            first.get("provenance", {}).get("function"),
            about.get("phenotype"),
            options["model"],
        ]
        name = default_name(words, parameters | {"cohorts": names, "of": first.get("name")})
        return make_effects(variables, coords, about=about, name=name, provenance=record)


def _about(cohorts: list[Cohort]) -> dict[str, Any]:
    """What the cohorts that say anything agree on; and their ids, so that none is pooled with this result again."""
    about: dict[str, Any] = {
        "cohort": "pooled",
        "members": sorted(set().union(*(each.sampled.cohorts for each in cohorts))),
    }
    for key in ("outcome", "phenotype", "phenotype_unit", "panel", "tissue", "covariates"):
        said = [cohort.about[key] for cohort in cohorts if key in cohort.about]
        if said and (key not in ("tissue", "covariates") or all(each == said[0] for each in said)):
            about[key] = said[0]
    return about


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
