"""Scenarios of several levels, interactions and M-values."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import CPGS, as_cohort, cases
from benchmarks.calibration.tally import Outcome, Scenario

Rng = np.random.Generator


def _planted(
    rng: Rng,
    beta: np.ndarray,
    sheet: dict[str, Any],
    terms: np.ndarray,
    fractions: pd.DataFrame | None = None,
    *,
    joint: bool = False,
    **options: Any,
) -> Iterator[Outcome]:
    """As ``studies.outcomes``, with each effect in one cell type and one of ``terms`` (sample × term)."""
    cohort, test, weights = as_cohort(beta, sheet), cts.ewas, np.ones((len(terms), 1))
    if fractions is not None:
        test, weights = cts.celldmc, fractions.to_numpy()
        options["fractions"] = fractions.set_axis(cohort.indexes["sample"])
    columns = (weights[:, :, None] * terms[:, None]).reshape(len(terms), -1)
    chosen = rng.integers(columns.shape[1], size=(len(beta), 1)) == np.arange(columns.shape[1])
    chosen &= rng.random((len(beta), 1)) < 0.03
    se = test(cohort, classic=True, quiet=True, **options)["se"].values.reshape(chosen.shape)
    cohort = as_cohort(beta + (chosen * se * 5 * rng.choice([-1, 1], (len(beta), 1))) @ columns.T, sheet)
    for classic in (False, True):
        result = test(cohort, classic=classic, quiet=True, **options)
        if joint:
            yield result["joint_p"].values, result["joint_fdr"].values, chosen.any(axis=1)
        else:
            yield result["p"].values.reshape(chosen.shape), result["fdr"].values.reshape(chosen.shape), chosen


def smokers(rng: Rng, types: int = 0, noise: Any = data.real_noise, **options: Any) -> Iterator[Outcome]:
    level, left = np.repeat(["never", "former", "current"], [160, 90, 50]), noise(rng, CPGS, 300)
    terms = level[:, None] == ["current", "former"]
    left[: CPGS // 10] *= 1 + terms[:, 0]
    fractions = data.adult_fractions(rng, 300, types) if types else None
    return _planted(rng, 0.5 + left, {"smoking": level}, terms, fractions, phenotype="smoking", **options)


def by_sex(rng: Rng, types: int = 0) -> Iterator[Outcome]:
    """A tenth of the CpGs have each of: an effect of the disease, one of sex, and one of age in men alone."""
    x, male = cases(120, 320), np.arange(320) % 2
    age = rng.normal(50, 12, 320) + 10 * x
    sizes = rng.choice([-1, 0, 1], (CPGS, 3), p=[0.05, 0.9, 0.05])
    beta = 0.5 + data.real_noise(rng, CPGS, 320) + sizes @ [0.02 * x, 0.05 * male, 0.002 * (age - 55) * male]
    sheet, fractions = {"x": x, "male": male, "age": age}, data.adult_fractions(rng, 320, types) if types else None
    return _planted(rng, beta, sheet, (x * male)[:, None], fractions, phenotype="x", interaction="male")


def visits(rng: Rng) -> Iterator[Outcome]:
    """Each donor has a level and a slope of their own, and a tenth of the values are missing."""
    donor, visit, x = np.arange(180) // 3, np.arange(180) % 3, cases(60, 180)
    level, slope = (data.real_noise(rng, CPGS, 60)[:, donor] for _ in range(2))
    beta = 0.5 + data.real_noise(rng, CPGS, 180) + level + 0.5 * slope * visit
    beta[rng.random(beta.shape) < 0.1] = np.nan
    sheet = {"x": x, "visit": visit, "subject": donor, "age": rng.normal(50, 12, 60)[donor] + 2 * visit}
    return _planted(rng, beta, sheet, (x * (visit - 1))[:, None], phenotype="x", interaction="visit")


def m_values(rng: Rng) -> Iterator[Outcome]:
    beta, x = np.clip(data.arthritis()[0], 1e-4, 1 - 1e-4), rng.permutation(cases(20, 100))
    odds, chosen = beta / (1 - beta), rng.random(len(beta)) < 0.03
    size = 5 * np.log(odds).std(axis=1) / np.linalg.norm(x - x.mean()) * rng.choice([-1, 1], len(beta))
    odds = odds * np.exp(np.outer(chosen * size, x))
    for classic in (False, True):
        result = cts.ewas(
            as_cohort(odds / (1 + odds), {"x": x}), phenotype="x", values="m", classic=classic, quiet=True
        )
        yield result["p"].values, result["fdr"].values, chosen


def random_people(rng: Rng, count: int) -> xr.Dataset:
    """Hannum's DNAm ages of so many adults among the controls, with their ages."""
    return _hannum().isel(sample=rng.permutation(_hannum().sizes["sample"])[:count])


@cache
def _hannum() -> xr.Dataset:
    age = data.controls()["Age_years"].loc[lambda years: years >= 18]
    beta = data.controls_beta()[age.index]
    return cts.predict(as_cohort(beta.to_numpy(), {"age": age}, beta.index), clocks="hannum", quiet=True)


def clock_levels(rng: Rng) -> Iterator[Outcome]:
    ages = random_people(rng, 100).assign_coords(x=("sample", np.repeat(list("abcd"), [55, 25, 12, 8])))
    for classic in (False, True):
        result = cts.associate(ages, phenotype="x", classic=classic, quiet=True)
        yield result["joint_p"].values, result["joint_fdr"].values, [False]


SCENARIOS = [
    Scenario(
        "Y1",
        "EWAS, real noise, levels of 160, 90 and 50; the last one's sd doubled in a tenth of the CpGs",
        smokers,
        25,
    ),
    Scenario("Y2", "Its joint test", partial(smokers, joint=True), 50),
    Scenario("Y3", "As Y1, by CellDMC with 3 types", partial(smokers, types=3), 10),
    Scenario("Y4", "Its joint test", partial(smokers, types=3, joint=True), 30),
    Scenario("Y5", "Hannum's clock in 100 people of 4 random levels, the joint test", clock_levels, 1000, 0.05),
    Scenario("Y6", "EWAS of disease × sex, real noise; cases are 10 years older, and age acts in men", by_sex, 40),
    Scenario("Y7", "The same by CellDMC with 3 types", partial(by_sex, types=3), 15),
    Scenario(
        "Y8", "EWAS of group × visit, real noise; 20 + 40 donors × 3 with their own slopes, 10% missing", visits, 40
    ),
    Scenario("Y9", "EWAS of M-values on the arthritis cohort, labels permuted 20:80", m_values, 300),
]
