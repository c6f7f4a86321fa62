"""One regression for each CpG, in one scan: what ``celldmc`` and ``ewas`` share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ctsdask.core.arrays import Floats
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.engine.scheduler import on_threads
from ctsdask.inputs.fingerprints import kept_fingerprint, variant
from ctsdask.inputs.probes import kept_rows
from ctsdask.inputs.values import values_of
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.components.analyses import latent_option
from ctsdask.methods.differential.latent import Unrecorded
from ctsdask.methods.phenotype_test import PhenotypeTest, Variables
from ctsdask.models.correlation import type_correlation
from ctsdask.models.design import Design
from ctsdask.models.fitters import ByRow, Fitter, cpg_fitters, scan

_POWER = 0.8


def regress_cpgs(function: str, cohort: xr.Dataset, options: Options, *, by_type: bool) -> xr.Dataset:
    """The work of ``celldmc``, which tests ``by_type``, and of ``ewas``."""
    beta, latent = values_of(cohort, options.values), latent_option(options.latent)
    test = PhenotypeTest(cohort, by_type=by_type, **options.given(but=["exclude", "values", "latent"]))
    rows = kept_rows(cohort, options.exclude)
    unrecorded = Unrecorded(test, beta, rows, by_type)
    factors = unrecorded.adjust(latent)
    designs = list(test.groups.values())
    fitters = cpg_fitters(beta, rows, designs, test.model.classic)
    gathered = scan(beta, rows, [*fitters, *test.exposures], function)
    fits = [_laid_out(test, *each) for each in zip(designs, fitters, gathered, strict=False)]
    if clustered := any("bulk_widening" in fit for fit in fits):
        fits = [{"bulk_widening": np.ones(len(fit["n"]))} | fit for fit in fits]
    values = {name: _stacked([fit[name] for fit in fits]) for name in fits[0]}
    joint = by_type or len(test.model.terms) > 1
    _add_families(values, joint)
    untested = int(np.isnan(values["p"]).all(axis=(0, 1, 2)).sum())
    if untested:
        lacking = "events" if test.model.time else "values"
        note(f"Not tested, being constant or having too few {lacking}: {counted(untested, 'CpG')}.")

    names = ["estimate", "se", "t", "df", "p", "fdr", "n", *(("joint_p", "joint_fdr") if joint else ())]
    names += ["bulk_widening"] * clustered
    if test.model.time:
        values["events"] = values["events"].astype(np.int32)
        values["hazard_ratio_per_sd"] = np.exp(values["estimate"][:, 0, 0] * values["sd"])
        names += ["events", "sd", "hazard_ratio_per_sd"]
    values["too_few"] = _stacked([each["too_few"] for each in gathered[len(fitters) :]]).view(np.int8)
    variables: Variables = {}
    for name in names + ["too_few"] * bool(values["too_few"].any()):
        array = values[name]
        variables[name] = (
            (("cpg", "cell_type", "term"), np.moveaxis(array, 3, 1)) if array.ndim > 2 else (("cpg",), array)
        )
    variables["detectable"] = ("cell_type", "term"), values["detectable"]
    if by_type:
        correlations = [test.by_term(each[0], type_correlation(*each)) for each in zip(designs, fitters, strict=True)]
        variables["correlation"] = ("cell_type", "other_type", "term"), np.moveaxis(np.array(correlations), 1, 3)
    else:
        for name, (dims, array) in variables.items():
            if "cell_type" in dims:
                variables[name] = (*dims[:-2], "term"), array[..., 0, :]

    annotation = cohort.drop_vars([name for name, v in cohort.variables.items() if v.dims != ("cpg",)])
    annotation = annotation if rows is None else annotation.isel(cpg=rows)
    coords: dict[Any, Any] = {name: coord.variable for name, coord in annotation.coords.items()}
    coords["cpg"] = annotation.indexes["cpg"]
    if by_type and test.fractions is not None:
        coords["cell_type"] = coords["other_type"] = list(test.fractions.table)
    own_parameters: dict[str, Any] = {"kept_cpgs": kept_fingerprint(cohort, rows), "subset": variant(cohort)}
    own_parameters |= {"latent": latent} if latent else {}
    found = {"latent": factors} if latent else {"confounders": unrecorded.check(values["p"], values["joint_p"])}
    scale = {"values": "m"} if options.values == "m" else {}
    effects = test.effects(function, variables, coords, outcome="beta", own_parameters=own_parameters | scale)
    return effects.assign_attrs(scale | {key: value for key, value in found.items() if value})


def _laid_out(test: PhenotypeTest, design: Design, fitter: Fitter, rows: ByRow) -> dict[str, np.ndarray]:
    """One group's tests. What is by contrast becomes cell type × term × cpg."""
    fit, types = vars(fitter.finish(rows)), len({contrast.cell_type for contrast in design.contrasts})
    for name, array in fit.items():
        if array.ndim == 2:
            fit[name] = test.by_term(design, array.reshape(types, -1, array.shape[1]).swapaxes(0, 1)).swapaxes(0, 1)
    return fit | {"n": fit["n"].astype(np.int32)}


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


def _add_families(values: dict[str, np.ndarray], joint: bool) -> None:
    """What needs all the CpGs at once."""
    values["fdr"], values["joint_fdr"] = np.empty_like(values["p"]), np.empty_like(values["joint_p"])
    values["detectable"] = np.empty(values["p"].shape[:3])

    def finish_type(index: tuple[int, ...]) -> None:
        values["fdr"][index] = benjamini_hochberg(values["p"][index])
        values["detectable"][index] = _detectable(values["se"][index], values["df"][index[: values["df"].ndim - 1]])

    def finish_joint(group: int) -> None:
        values["joint_fdr"][group] = benjamini_hochberg(values["joint_p"][group])

    jobs: list[Callable[[], None]] = [partial(finish_type, index) for index in np.ndindex(values["p"].shape[:3])]
    on_threads(jobs + [partial(finish_joint, group) for group in range(len(values["p"])) if joint])


def _detectable(se: Floats, df: Floats) -> float:
    """A lone effect is a hit only at p < 0.05 / tests. This one gets there 4 times in 5 at the median error."""
    tested = se[np.isfinite(se)]
    if not tested.size:
        return np.nan
    tests, middle, typical_df = len(tested), len(tested) // 2, np.nanmean(df)
    tested.partition(middle)
    return float(tested[middle] * (stdtrit(typical_df, _POWER) - stdtrit(typical_df, SIGNIFICANT / tests / 2)))
