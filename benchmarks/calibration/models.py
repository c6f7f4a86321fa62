"""Scenarios in which something that the published model leaves out goes with the phenotype."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.calibration import data
from benchmarks.calibration.studies import CPGS, cases, outcomes
from benchmarks.calibration.tally import Outcome, Scenario
from ctsdask.catalog.examples import BLOOD_FRACTIONS

Rng = np.random.Generator


def _in_one_type(rng: Rng, fractions: pd.DataFrame, change: np.ndarray) -> np.ndarray:
    """A tenth of the CpGs change by so much in each sample, up or down, in one type each."""
    chosen = rng.integers(fractions.shape[1], size=(CPGS, 1)) == np.arange(fractions.shape[1])
    signs = rng.choice([-1, 0, 1], (CPGS, 1), p=[0.05, 0.9, 0.05])
    return chosen * signs @ (fractions.to_numpy() * change[:, None]).T


def older_cases(rng: Rng, samples: int = 500, **options: Any) -> Iterator[Outcome]:
    x, fractions = cases(samples // 2, samples), data.adult_fractions(rng, samples, 3)
    age = rng.normal(50, 12, samples) + 10 * x
    beta = 0.5 + data.normal_noise(rng, CPGS, samples) + _in_one_type(rng, fractions, 0.005 * (age - 55))
    return outcomes(rng, beta, {"x": x, "age": age}, fractions, **options)


def smoking_cases(rng: Rng) -> Iterator[Outcome]:
    x, fractions = cases(100, 300), data.adult_fractions(rng, 300, 6)
    smoker = rng.random(300) < 0.2 + 0.4 * x
    beta = 0.5 + data.real_noise(rng, CPGS, 300) + _in_one_type(rng, fractions, 0.3 * smoker)
    return outcomes(rng, beta, {"x": x, "smoker": np.where(smoker, "yes", "no")}, fractions, covariates="smoker")


def cases_by_age(rng: Rng) -> Iterator[Outcome]:
    sheet = data.controls()
    age = sheet["Age_years"].to_numpy()
    x = (rng.random(len(age)) < expit(0.8 * (age - age.mean()) / age.std())) * 1.0
    fractions = data.three_types(sheet[BLOOD_FRACTIONS].clip(lower=0))
    return outcomes(rng, data.controls_beta().to_numpy(), {"x": x, "age": age}, fractions, planted=0)


def shifted_subtypes(rng: Rng) -> Iterator[Outcome]:
    """In a tenth of the CpGs the six types differ."""
    x, fractions = cases(250, 500), data.adult_fractions(rng, 500, 6)
    moved = 0.3 * x * fractions["CD4T"]
    fractions = fractions.assign(CD4T=fractions["CD4T"] - moved, NK=fractions["NK"] + moved)
    profiles = rng.normal(0, 0.1, (CPGS, 6)) * (rng.random((CPGS, 1)) < 0.1)
    beta = 0.5 + profiles @ fractions.to_numpy().T + data.normal_noise(rng, CPGS, 500)
    return outcomes(rng, beta, {"x": x}, fractions, merge=data.LYMPHOCYTES)


def _three_batches() -> tuple[pd.DataFrame, np.ndarray]:
    sheet = data.controls().loc[lambda sheet: sheet["Batch"].isin(["GSE40279", "GSE42861", "GSE51032"])]
    return sheet, data.controls_beta()[sheet.index].to_numpy()


def uneven_batches(rng: Rng) -> Iterator[Outcome]:
    sheet, beta = _three_batches()
    x = (rng.random(len(sheet)) < np.where(sheet["Batch"] == rng.choice(sheet["Batch"].unique()), 0.65, 0.35)) * 1.0
    return outcomes(rng, beta, {"x": x, "age": sheet["Age_years"], "batch": sheet["Batch"]}, planted=0)


def whole_chips(rng: Rng) -> Iterator[Outcome]:
    sheet, beta = _three_batches()
    chip = pd.factorize(sheet["Slide_ID"])[0]
    x = rng.permutation(cases((chip.max() + 1) // 2, chip.max() + 1))[chip]
    columns = {"x": x, "age": sheet["Age_years"], "batch": sheet["Batch"], "Slide": sheet["Slide_ID"]}
    return outcomes(rng, beta, columns, covariates="batch", planted=0)


def plated(rng: Rng, crossed: bool) -> Iterator[Outcome]:
    """96 people twice, on 24 chips and 2 plates. A chip has mostly cases, or mostly controls."""
    x, person = cases(96, 192), np.arange(192) // 2
    place = np.argsort(np.argsort(x + (rng.normal(0, 0.5, 192) if crossed else rng.normal(0, 0.5, 96)[person])))
    chip = place // 8
    plate = rng.permutation(24)[chip] // 12
    beta = (
        0.5
        + data.real_noise(rng, CPGS, 192)
        + sum(data.normal_noise(rng, CPGS, 96)[:, by] for by in (person, chip, plate))
    )
    return outcomes(rng, beta, {"x": x, "patient_id": person, "Sentrix_ID": chip, "Sample_Plate": plate})


SCENARIOS = [
    Scenario("J", "CellDMC, 500 people, 3 types; age acts in one type, and cases are 10 years older", older_cases, 30),
    Scenario("J1", "The same, 15% missing", partial(older_cases, missing=0.15), 30),
    Scenario("K", "CellDMC on 1,128 controls, 3 types; older ones are more often called cases", cases_by_age, 3000),
    Scenario("L", "CellDMC, 6 types merged to 3; 30% of the cases' CD4 T cells are NK cells", shifted_subtypes, 30),
    Scenario("M", "EWAS on 535 adults of 3 batches, with 65% cases in one and 35% in the others", uneven_batches, 6000),
    Scenario("N", "The same adults, with labels given by whole chip", whole_chips, 6000),
    Scenario("U1", "CellDMC, real noise; smoking acts in one type, and more of the cases smoke", smoking_cases, 15),
    Scenario(
        "U2",
        "EWAS, real noise, 96 people twice on one chip; chips go with the phenotype",
        partial(plated, crossed=False),
        50,
    ),
    Scenario("U3", "The same, with a person's samples on two chips", partial(plated, crossed=True), 50),
]
