"""Scenarios of Cox models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import ctsdask as cts
from benchmarks.calibration import data
from benchmarks.calibration.studies import CPGS, as_cohort
from benchmarks.calibration.tally import Outcome, Scenario
from benchmarks.calibration.terms import random_people

Rng = np.random.Generator
_COX = {"time": "months", "event": "death", "quiet": True}


def followed(rng: Rng, age: np.ndarray, deaths: int, frailty: Any = 0.0) -> tuple[dict[str, Any], np.ndarray]:
    """A sheet with so many deaths, in whole months, and its martingale residuals. The hazard doubles in 8 years."""
    hazard = np.exp(np.log(2) / 8 * (age - 70) + frailty)
    death, end = rng.exponential(1 / hazard), rng.uniform(0.5, 1.5, len(age))
    scale = np.sort(death / end)[deaths - 1 : deaths + 1].mean()
    time, died = np.minimum(death, end * scale), death < end * scale
    return {"age": age, "months": np.ceil(120 * time / scale), "death": died * 1}, died - hazard * time


def _outcomes(
    rng: Rng, noise: np.ndarray, sheet: dict[str, Any], residuals: np.ndarray, **options: Any
) -> Iterator[Outcome]:
    """To first order, a CpG that acts on the hazard differs by a multiple of the martingale residuals."""
    chosen = rng.random(CPGS) < 0.03
    size = 5 * np.nanstd(noise[chosen], axis=1) / np.linalg.norm(residuals) * rng.choice([-1, 1], chosen.sum())
    noise[chosen] += np.outer(size, residuals)
    for classic in (False, True):
        result = cts.ewas(as_cohort(0.5 + noise, sheet), classic=classic, **_COX, **options)
        yield result["p"].values, result["fdr"].values, chosen


def ageing(rng: Rng) -> Iterator[Outcome]:
    """In a third of the CpGs the sd doubles in 25 years. Frailty that no column records bends the hazards."""
    age = rng.uniform(50, 90, 300)
    left = data.real_noise(rng, CPGS, 300)
    left[: CPGS // 3] *= 2 ** ((age - 70) / 25)
    return _outcomes(rng, left, *followed(rng, age, 100, rng.normal(0, 0.7, 300)))


def few_deaths(rng: Rng, noise: Any) -> Iterator[Outcome]:
    """With real noise, one value in 200 is also moved by 10 sd, and one in 10 is missing."""
    sheet, residuals = followed(rng, rng.uniform(50, 90, 200), 20)
    left, covariates = noise(rng, CPGS, 200), {name: rng.normal(size=200) for name in "uvw"}
    if noise is data.real_noise:
        draws = rng.random(left.shape, np.float32)
        left += (draws < 0.005) * 10 * left.std(axis=1, keepdims=True)
        left[draws > 0.9] = np.nan
    return _outcomes(rng, left, sheet | covariates, residuals, covariates=list(covariates))


def twice(rng: Rng) -> Iterator[Outcome]:
    donor = np.arange(240) // 2
    sheet, residuals = followed(rng, rng.uniform(50, 90, 120), 40)
    left = data.real_noise(rng, CPGS, 240) + data.real_noise(rng, CPGS, 120)[:, donor]
    sheet = {name: values[donor] for name, values in sheet.items()} | {"subject": donor}
    return _outcomes(rng, left, sheet, residuals[donor])


def on_chips(rng: Rng) -> Iterator[Outcome]:
    sheet, residuals = followed(rng, rng.uniform(50, 90, 240), 80)
    chip = np.argsort(np.argsort(sheet["death"] + rng.normal(0, 0.5, 240))) // 8
    left = data.real_noise(rng, CPGS, 240) + 0.5 * data.normal_noise(rng, CPGS, 30)[:, chip]
    return _outcomes(rng, left, sheet | {"Sentrix_ID": chip}, residuals)


def clock(rng: Rng) -> Iterator[Outcome]:
    ages = random_people(rng, 150)
    sheet, _ = followed(rng, ages["age"].values, 20)
    ages = ages.assign_coords({name: ("sample", values) for name, values in sheet.items()})
    for classic in (False, True):
        result = cts.associate(ages, classic=classic, **_COX)
        yield result["p"].values, result["fdr"].values, [False]


SCENARIOS = [
    Scenario("YS1", "Cox EWAS, 100 deaths in 300; real noise that grows with age, and unrecorded frailty", ageing, 40),
    Scenario("YS2", "20 deaths in 200, 7 columns, normal noise", partial(few_deaths, noise=data.normal_noise), 40),
    Scenario(
        "YS3",
        "The same with real noise, outliers of 10 sd, 10% missing",
        partial(few_deaths, noise=data.real_noise),
        30,
    ),
    Scenario("YS4", "40 deaths in 120 donors × 2, real noise", twice, 30),
    Scenario("YS5", "80 deaths in 240, real noise; the 30 chips go with death", on_chips, 30),
    Scenario("YS6", "Hannum's clock against 20 random deaths in 150 people", clock, 1000, 0.05),
]
