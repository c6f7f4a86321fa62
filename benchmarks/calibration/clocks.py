"""Scenarios of one test of one clock."""

from collections.abc import Iterator
from functools import cache, partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import as_cohort, cases
from benchmarks.calibration.tally import Outcome, Scenario

Rng = np.random.Generator


@cache
def _murphy() -> tuple[pd.Index, pd.DataFrame, np.ndarray, np.ndarray]:
    """The CpGs and fractions of Murphy's cortex samples; and of β on those and age, the fit and the residual sd."""
    with TemporaryDirectory() as folder:
        cohort = cts.ingest(data.real_file("MurphyGSE88890.rda"), to=f"{folder}/cortex.zarr", quiet=True).compute()
    fractions = cts.deconvolve(cohort, reference="hibed3", quiet=True)["fraction"].to_pandas()
    fractions = fractions.div(fractions.sum(axis=1), axis=0)
    design = np.column_stack([fractions, cohort["age"] - 50])
    fit, squares = np.linalg.lstsq(design, cohort["beta"].values.T.astype(float))[:2]
    return cohort.indexes["cpg"], fractions, fit, np.sqrt(squares / (len(design) - design.shape[1]))


def cortex(rng: Rng, years: float) -> xr.Dataset:
    """100 cases, 100 controls. Neurons fall by 0.002 a year, and by 0.05 in cases, who are ``years`` older."""
    cpgs, fractions, fit, sd = _murphy()
    x, age = cases(100, 200), rng.uniform(20, 90, 200)
    drawn = fractions.iloc[rng.integers(len(fractions), size=200)].reset_index(drop=True)
    lost = np.minimum(0.002 * (age - 55) + 0.05 * x, drawn["neuronal"])
    drawn = drawn.assign(neuronal=drawn["neuronal"] - lost, glial=drawn["glial"] + lost)
    beta = np.column_stack([drawn, age + years * x - 50]) @ fit + sd * rng.standard_normal((200, len(cpgs)))
    return as_cohort(beta.T, {"x": x, "age": age}, cpgs)


def _outcomes(cohort: xr.Dataset, clock: str, planted: bool) -> Iterator[Outcome]:
    ages = cts.predict(cohort, clocks=clock, quiet=True)
    for classic in (False, True):
        result = cts.associate(ages, phenotype="x", classic=classic, quiet=True)
        reversed_ = planted & (result["estimate"].values < 0)
        yield result["p"].values, np.where(reversed_, 1, result["fdr"]), [planted]


def lost_neurons(rng: Rng, years: float) -> Iterator[Outcome]:
    return _outcomes(cortex(rng, years), "neu-in", years > 0)


def few_twins(rng: Rng) -> Iterator[Outcome]:
    beta, pair = data.horvath_cpgs("GSE61496"), data.characteristic("GSE61496", "pair id")
    x = pair.isin(rng.choice(pair.unique(), 5, replace=False)) * 1.0
    sheet = {"x": x, "pair_id": pair, "age": pd.to_numeric(data.characteristic("GSE61496", "age"), errors="coerce")}
    return _outcomes(as_cohort(beta.to_numpy(), sheet, beta.index), "horvath2013", False)


SCENARIOS = [
    Scenario(
        "P", "Neu-In on cortex, 100 + 100; cases have only lost neurons", partial(lost_neurons, years=0), 1000, 0.05
    ),
    Scenario("P1", "The same, and their cells are 3 years older", partial(lost_neurons, years=3), 400, 0.05),
    Scenario("U4", "Horvath's clock in the twins, 5 random pairs exposed", few_twins, 1000, 0.05),
]
