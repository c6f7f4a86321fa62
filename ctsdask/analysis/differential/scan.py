"""One regression for each CpG, in one scan: what ``celldmc`` and ``ewas`` share."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from ctsdask.analysis.cell_types.fractions import FractionsLike
from ctsdask.analysis.inputs.fingerprints import kept_fingerprint, variant
from ctsdask.analysis.inputs.probes import Exclude, kept_rows
from ctsdask.analysis.regression.testing import ModelOptions, PhenotypeTest, split_options
from ctsdask.engine.blocks import map_blocks
from ctsdask.engine.scheduler import on_threads, running
from ctsdask.kernels.least_squares import Design, Fit, fit_block
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.model.arrays import Floats
from ctsdask.model.cohort import beta_of
from ctsdask.model.effects import SIGNIFICANT
from ctsdask.model.names import counted
from ctsdask.model.notes import note

_POWER = 0.8


def regress_cpgs(
    function: str,
    cohort: xr.Dataset,
    phenotype: str,
    fractions: FractionsLike | None,
    exclude: Exclude,
    **options: Unpack[ModelOptions],
) -> xr.Dataset:
    by_type = function == "celldmc"
    terms, run = split_options(options)
    with running(**run):
        beta = beta_of(cohort)
        test = PhenotypeTest(cohort, phenotype, fractions, by_type=by_type, **terms)
        rows = kept_rows(cohort, exclude)
        fits = map_blocks(partial(_fit_groups, test.designs), beta, rows=rows, label=function)
        values = _gathered(fits, by_type)
        untested = int(np.isnan(values["df"]).all(axis=0).sum())
        if untested:
            note(f"Not tested, being constant or nearly empty: {counted(untested, 'CpG')}.")

        variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
        for name in ("estimate", "se", "t", "df", "p", "fdr", "n", *(("joint_p", "joint_fdr") if by_type else ())):
            array = values[name]
            if array.ndim == 3:
                variables[name] = (("cpg", "cell_type"), array.swapaxes(1, 2)) if by_type else (("cpg",), array[:, 0])
            else:
                variables[name] = ("cpg",), array
        variables["detectable"] = (
            (("cell_type",), values["detectable"]) if by_type else ((), values["detectable"][:, 0])
        )

        annotation = cohort.drop_vars([name for name, v in cohort.variables.items() if v.dims != ("cpg",)])
        annotation = annotation if rows is None else annotation.isel(cpg=rows)
        coords: dict[Any, Any] = {name: coord.variable for name, coord in annotation.coords.items()}
        coords["cpg"] = annotation.indexes["cpg"]
        if by_type and test.fractions is not None:
            coords["cell_type"] = list(test.fractions.table)
        distinction = {"kept_cpgs": kept_fingerprint(cohort, rows), "subset": variant(cohort)}
        return test.effects(function, variables, coords, outcome="beta", distinction=distinction)


def _fit_groups(designs: list[Design], block: np.ndarray, span: slice) -> list[Fit]:
    return [fit_block(block, design) for design in designs]


def _gathered(fits: list[list[Fit]], joint: bool) -> dict[str, np.ndarray]:
    """The blocks' fits as whole arrays (group × [tested ×] cpg), with what needs all CpGs at once."""

    def joined(name: str) -> Floats:
        parts = [[getattr(block[group], name) for block in fits] for group in range(len(fits[0]))]
        whole = np.empty((len(parts), *parts[0][0].shape[:-1], sum(part.shape[-1] for part in parts[0])))
        for group, pieces in enumerate(parts):
            np.concatenate(pieces, axis=-1, out=whole[group])
        return whole

    names = [field.name for field in fields(Fit)]
    values = dict(zip(names, on_threads([partial(joined, name) for name in names]), strict=True))
    fits.clear()
    values["n"] = values["n"].astype(np.int32)
    values["fdr"], values["joint_fdr"] = np.empty_like(values["p"]), np.empty_like(values["joint_p"])
    values["detectable"] = np.empty(values["p"].shape[:2])

    def finish_type(index: tuple[int, ...]) -> None:
        values["fdr"][index] = benjamini_hochberg(values["p"][index])
        values["detectable"][index] = _detectable(values["se"][index], values["df"][index[0]])

    def finish_joint(group: int) -> None:
        values["joint_fdr"][group] = benjamini_hochberg(values["joint_p"][group])

    jobs: list[Callable[[], None]] = [partial(finish_type, index) for index in np.ndindex(values["p"].shape[:2])]
    on_threads(jobs + [partial(finish_joint, group) for group in range(len(values["p"])) if joint])
    return values


def _detectable(se: Floats, df: Floats) -> float:
    """A lone effect is a hit only at p < 0.05 / tests. This one gets there 4 times in 5 at the median error."""
    tested = se[np.isfinite(se)]
    if not tested.size:
        return np.nan
    tests, middle, typical_df = len(tested), len(tested) // 2, np.nanmean(df)
    tested.partition(middle)
    return float(tested[middle] * (stdtrit(typical_df, _POWER) - stdtrit(typical_df, SIGNIFICANT / tests / 2)))
