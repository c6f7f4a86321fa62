"""Scenarios of noise that is unequal, skewed or shared by a donor's samples."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.calibration import data
from benchmarks.calibration.studies import CPGS, cases, outcomes
from benchmarks.calibration.tally import Outcome, Scenario

Rng = np.random.Generator


def unequal(
    rng: Rng,
    noisier: float = 0,
    *,
    times: float = 2,
    count: int = 50,
    samples: int = 200,
    types: int = 6,
    noise: Any = data.normal_noise,
    **options: Any,
) -> Iterator[Outcome]:
    """In the share ``noisier`` of the CpGs, the cases' sd is so many ``times`` the controls'. No ``types``: an EWAS."""
    x, left = cases(count, samples), noise(rng, CPGS, samples)
    left[rng.random(CPGS) < noisier] *= 1 + (times - 1) * x
    fractions = data.adult_fractions(rng, samples, types) if types else None
    return outcomes(rng, 0.5 + left, {"x": x}, fractions, **options)


def dose(rng: Rng, types: int, **options: Any) -> Iterator[Outcome]:
    """A log-normal phenotype, as pack-years are. In a third of the CpGs the noise grows with it."""
    x, left = rng.lognormal(size=300), data.real_noise(rng, CPGS, 300)
    left[: CPGS // 3] *= np.sqrt(1 + x)
    return outcomes(rng, 0.5 + left, {"x": x}, data.adult_fractions(rng, 300, types) if types else None, **options)


def arthritis(rng: Rng, count: int, by_type: bool = True, adjusted: bool = False, **options: Any) -> Iterator[Outcome]:
    """``count`` random people are cases; or with none, the phenotype is the ages in a random order."""
    beta, fractions, sheet = data.arthritis()
    x = rng.permutation(cases(count, 100) if count else sheet["age"].to_numpy())
    people = {"age": sheet["age"], "sex": sheet["gender"]} if adjusted else {}
    options |= {"covariates": "sex"} if adjusted else {}
    return outcomes(rng, beta, {"x": x, **people}, fractions if by_type else None, **options)


def mucosa(rng: Rng) -> Iterator[Outcome]:
    return outcomes(rng, data.mucosa(), {"x": rng.permutation(cases(8, 24))})


def repeated(
    rng: Rng,
    sizes: list[int],
    exposed: int | None,
    correlation: tuple[float, float] = (0.5, 0.5),
    *,
    types: int = 6,
    noise: Any = data.normal_noise,
    column: str = "subject",
    **options: Any,
) -> Iterator[Outcome]:
    """Donors with so many samples each, of whom ``exposed`` are cases; or with None, each one's second sample is."""
    donor = np.repeat(np.arange(len(sizes)), sizes)
    rho = rng.uniform(*correlation, (CPGS, 1))
    own, shared = (each / each.std(axis=1, keepdims=True) for each in (noise(rng, CPGS, n) for n in (len(donor), 500)))
    left = 0.025 * (np.sqrt(rho) * shared[:, donor] + np.sqrt(1 - rho) * own)
    second = pd.Series(donor).groupby(donor).cumcount().to_numpy() == 1
    x = second * 1.0 if exposed is None else rng.permutation(cases(exposed, len(sizes)))[donor]
    fractions = data.adult_fractions(rng, len(donor), types) if types else None
    return outcomes(rng, 0.5 + left, {"x": x, column: donor}, fractions, **options)


def twins(rng: Rng, exposed: int = 3) -> Iterator[Outcome]:
    pair = data.characteristic("GSE61496", "pair id")
    x = pair.isin(rng.choice(pair.unique(), exposed, replace=False)) * 1.0
    return outcomes(rng, data.horvath_cpgs("GSE61496").to_numpy(), {"x": x, "twin pair": pair}, planted=0)


def sorted_cells(rng: Rng) -> Iterator[Outcome]:
    """Each donor's CD4 and CD8 T cells, with the two swapped in a random half of the donors."""
    beta, donor, is_cd8 = data.t_cells()
    x = is_cd8 ^ rng.integers(2, size=donor.max() + 1).astype(bool)[donor]
    return outcomes(rng, beta, {"x": x * 1.0, "individual": donor}, planted=0)


_REAL = {"noise": data.real_noise}
_UNEVEN = [1] * 30 + [2] * 20 + [3] * 10 + [8] * 3
SCENARIOS = [
    Scenario("A", "CellDMC, normal noise, 50 cases and 150 controls", unequal, 20),
    Scenario("B", "CellDMC on the arthritis cohort, labels permuted 50:50", partial(arthritis, count=50), 150),
    Scenario("C", "The same, permuted 20:80", partial(arthritis, count=20), 150),
    Scenario("C1", "Its joint test", partial(arthritis, count=20, joint=True), 400),
    Scenario("C2", "As C, 15% missing", partial(arthritis, count=20, missing=0.15), 150),
    Scenario("D", "As A, the cases' sd doubled", partial(unequal, noisier=1), 60),
    Scenario("D1", "Its joint test", partial(unequal, noisier=1, joint=True), 60),
    Scenario("D2", "As D, 15% missing", partial(unequal, noisier=1, missing=0.15), 60),
    Scenario("E", "As D, in a tenth of the CpGs", partial(unequal, noisier=0.1), 20),
    Scenario("F", "CellDMC, 30 donors × 2, correlation 0.5", partial(repeated, sizes=[2] * 30, exposed=15), 20),
    Scenario("F1", "The same, 15% missing", partial(repeated, sizes=[2] * 30, exposed=15, missing=0.15), 20),
    Scenario("G", "CellDMC, 60 donors, one of them twice", partial(repeated, sizes=[2] + [1] * 59, exposed=30), 20),
    Scenario(
        "H",
        "EWAS, 50 donors × 2, each CpG's correlation from 0 to 0.9",
        partial(repeated, sizes=[2] * 50, exposed=25, correlation=(0, 0.9), types=0),
        80,
    ),
    Scenario("I", "EWAS on the twins of GSE61496, 3 random pairs exposed", twins, 1500),
    Scenario("R", "EWAS on GSE59065's paired CD4 and CD8 T cells, swapped at random", sorted_cells, 1500),
    Scenario("S1", "CellDMC, a log-normal phenotype, real noise that grows with it", partial(dose, types=3), 30),
    Scenario("S2", "The same in an EWAS, 15% missing", partial(dose, types=0, missing=0.15), 50),
    Scenario("S3", "CellDMC on the arthritis cohort, its ages permuted", partial(arthritis, count=0), 150),
    Scenario(
        "T1",
        "As C, 35:65, adjusted for age and sex",
        partial(arthritis, count=35, adjusted=True),
        150,
    ),
    Scenario("T2", "EWAS on 24 mucosa samples on EPIC, permuted 8:16", mucosa, 200),
    Scenario(
        "T3",
        "EWAS, real noise, 70 cases and 330 controls, the cases' sd tripled in 5% of the CpGs",
        partial(unequal, noisier=0.05, times=3, count=70, samples=400, types=0, **_REAL),
        50,
    ),
    Scenario(
        "T4",
        "CellDMC, real noise, 12 cases and 68 controls",
        partial(unequal, count=12, samples=80, **_REAL),
        20,
    ),
    Scenario(
        "T5",
        "CellDMC, real noise, 63 families of 1 to 8, 10% missing",
        partial(repeated, sizes=_UNEVEN, exposed=20, correlation=(0, 0.8), types=3, column="FID", missing=0.1, **_REAL),
        30,
    ),
    Scenario(
        "T6",
        "EWAS, real noise, 6 donors × 5, 3 of them exposed",
        partial(repeated, sizes=[5] * 6, exposed=3, correlation=(0, 0.9), types=0, planted=0, **_REAL),
        60,
    ),
    Scenario(
        "T7",
        "CellDMC, real noise, 40 people before and after",
        partial(repeated, sizes=[2] * 40, exposed=None, correlation=(0.3, 0.95), types=3, **_REAL),
        30,
    ),
    Scenario(
        "T8",
        "EWAS, gamma noise, 15 cases and 45 controls, the cases' sd doubled in 30% of the CpGs",
        partial(unequal, noisier=0.3, count=15, samples=60, types=0, noise=data.gamma_noise),
        60,
    ),
]
