"""A drawn study with planted effects, tested through the public functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.tally import Outcome
from ctsdask.methods.cell_types.fractions import resolve_fractions

CPGS = 20_000
_PLANTED, _STANDARD_ERRORS = 0.03, 5


def cases(count: int, samples: int) -> np.ndarray:
    return (np.arange(samples) < count).astype(float)


def as_cohort(beta: np.ndarray, sheet: dict[str, Any], cpgs: Any = None) -> xr.Dataset:
    coords = {name: ("sample", np.asarray(values)) for name, values in sheet.items()}
    coords["sample"] = [f"s{number}" for number in range(beta.shape[1])]
    coords["cpg"] = np.char.mod("cg%08d", np.arange(len(beta))) if cpgs is None else list(cpgs)
    return xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords)


def outcomes(
    rng: np.random.Generator,
    beta: np.ndarray,
    sheet: dict[str, Any],
    fractions: pd.DataFrame | None = None,
    *,
    missing: float = 0,
    planted: float = _PLANTED,
    joint: bool = False,
    **options: Any,
) -> Iterator[Outcome]:
    """Of CellDMC of the column ``x``, or without ``fractions`` of an EWAS; by default, and then classic.

    ``beta`` has no effect of ``x``. A share of its CpGs is given one of 5 classic standard errors, each in one type.
    """
    beta = np.where(rng.random(beta.shape) < missing, np.nan, beta) if missing else beta
    cohort, x = as_cohort(beta, sheet), np.asarray(sheet["x"], dtype=float)
    options |= {"phenotype": "x", "quiet": True}
    test, weights = cts.ewas, np.ones((len(x), 1))
    if fractions is not None:
        test, options["fractions"] = cts.celldmc, pd.DataFrame(fractions).set_axis(cohort.indexes["sample"])
        weights = resolve_fractions(cohort, options["fractions"], options.get("merge")).table.to_numpy()
    chosen = rng.integers(weights.shape[1], size=(len(beta), 1)) == np.arange(weights.shape[1])
    chosen &= rng.random((len(beta), 1)) < planted
    if planted:
        se = test(cohort, classic=True, **options)["se"].values.reshape(chosen.shape)
        effects = np.nan_to_num(chosen * se * _STANDARD_ERRORS * rng.choice([-1, 1], (len(beta), 1)))
        cohort = as_cohort(beta + effects @ (weights * x[:, None]).T, sheet)
    for classic in (False, True):
        result = test(cohort, classic=classic, **options)
        if joint:
            yield result["joint_p"].values, result["joint_fdr"].values, chosen.any(axis=1)
        else:
            yield result["p"].values.reshape(chosen.shape), result["fdr"].values.reshape(chosen.shape), chosen
