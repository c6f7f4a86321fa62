"""Meta-analysis of cohorts whose true effects differ. Planted effects are in errors of the best pooled estimate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.tally import Outcome, Scenario

Tau = float | Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""One τ for all, or a draw for each test, given which have an effect."""


@dataclass(frozen=True)
class Study:
    se: Sequence[float]
    tau: Tau
    df: float | Sequence[float] = np.inf
    tests: int = 20_000
    dim: str = "cpg"
    missing: float = 0.0
    planted: float = 0.03
    effect: float = 6.0
    bias: float | Sequence[float] = 0.0
    inflation: float | Sequence[float] = 1.0
    """The mean and sd of each cohort's null z."""
    correct: str | None = None
    """The classic test is not corrected."""

    def __call__(self, random: np.random.Generator) -> Iterator[Outcome]:
        shape, planted = (len(self.se), self.tests), random.random(self.tests) < self.planted
        tau = self.tau(random, planted) if callable(self.tau) else self.tau
        sigma = np.reshape(self.se, (-1, 1)) * random.lognormal(0, 0.1, shape)
        spread, df = np.hypot(sigma, tau), np.zeros(shape) + np.reshape(self.df, (-1, 1))
        present = random.random(shape) >= self.missing
        present[random.integers(len(self.se), size=self.tests), np.arange(self.tests)] = True
        mean = planted * random.choice([-1, 1], self.tests) * self.effect / np.sqrt((present / spread**2).sum(axis=0))
        mean, spread = mean + np.reshape(self.bias, (-1, 1)) * sigma, spread * np.reshape(self.inflation, (-1, 1))
        finite, unit = np.minimum(df, 1e12), random.lognormal(-4, 0.7, self.tests)
        arrays = {
            "estimate": np.where(present, random.normal(mean, spread), np.nan) * unit,
            "se": sigma * np.sqrt(random.chisquare(finite) / finite) * unit,
            "df": df,
        }
        effects = xr.Dataset(
            {name: (("cohort", self.dim), array) for name, array in arrays.items()},
            {"cohort": [f"c{at}" for at in range(shape[0])], self.dim: [f"cg{at:08d}" for at in range(self.tests)]},
        )
        for classic in (False, True):
            pooled = cts.meta(effects, classic=classic, correct=None if classic else self.correct, quiet=True)
            yield pooled["p"], pooled["fdr"], planted


def _of_sizes(sizes: Sequence[int], tau: Tau, **more: object) -> Study:
    """Cohorts of so many samples and 14 terms; the error of one of 100 is 1."""
    return Study([(size / 100) ** -0.5 for size in sizes], tau, [size - 14 for size in sizes], **more)


def _varying(random: np.random.Generator, planted: np.ndarray) -> np.ndarray:
    return random.lognormal(-1, 1, len(planted))


def _in_some(random: np.random.Generator, planted: np.ndarray) -> np.ndarray:
    return 3.0 * (random.random(len(planted)) < 0.1)


def _in_effects(random: np.random.Generator, planted: np.ndarray) -> np.ndarray:
    return 1.0 * planted


_TWELVE = (20, 24, 30, 36, 45, 60, 75, 90, 140, 220, 350, 700)
# Tests that are not by CpG learn nothing from each other, so one call stands for 5,000 calls with one test.
_ALONE = {"tests": 5000, "dim": "measure", "planted": 0.3}
_SPARSE = {"tests": 400_000, "planted": 5e-5, "effect": 8.0}
_BIASED = {"se": [1] * 5, "tau": 0.0, "df": 100, "bias": (0.4, 0.3, 0.2, 0.3, 0), "inflation": (1.4, 1.2, 1, 1.3, 1.1)}

SCENARIOS = [
    Scenario("O1", "`meta`, 20,000 CpGs, se ≈ 1: 5 cohorts with τ = 1", Study([1] * 5, 1.0), 60),
    Scenario("O2", "The same, 3 cohorts with τ = 2", Study([1] * 3, 2.0), 60),
    Scenario("V01", "`meta`, 5 cohorts, no heterogeneity", Study([1] * 5, 0.0), 60),
    Scenario("V02", "2 cohorts, τ = 1", Study([0.8, 1.2], 1.0), 60),
    Scenario("V03", "12 cohorts of 20 to 700, τ log-normal over the CpGs", _of_sizes(_TWELVE, _varying), 60),
    Scenario("V04", "The same, each lacking 40% of the CpGs", _of_sizes(_TWELVE, _varying, missing=0.4), 60),
    Scenario("V05", "6 cohorts, τ = 3 in a tenth of the CpGs", Study([1] * 6, _in_some, 60), 60),
    Scenario("V06", "4 cohorts, τ = 1 only where there is an effect", Study([1] * 4, _in_effects, 60), 60),
    Scenario("V07", "A cohort of 3,000 and three of 60, τ = 0.5", _of_sizes((3000, 60, 60, 60), 0.5), 60),
    Scenario("V08", "6 cohorts with 2 to 6 df, τ = 0.5", Study([1] * 6, 0.5, (2, 2.5, 3, 3.5, 4, 6)), 60),
    Scenario("V09", "30 cohorts with 16 df, τ = 0.7", Study(np.geomspace(0.7, 1.5, 30), 0.7, 16), 60),
    Scenario("V10", "300 CpGs, 4 cohorts, τ = 1.5", Study([0.7, 1, 1, 1.4], 1.5, 50, tests=300), 3000),
    Scenario("V11", "10 CpGs, 8 cohorts, τ = 1", Study([1] * 8, 1.0, 50, tests=10, planted=0.3), 500, level=0.05),
    Scenario(
        "V12",
        "One test, such as a clock, in 3 cohorts, τ = 3; effects of 12 se",
        Study([0.7, 1, 1.4], 3.0, 50, effect=12, **_ALONE),
        200,
    ),
    Scenario("V13", "One test in 12 cohorts of 20 to 700, τ = 1", _of_sizes(_TWELVE, 1.0, **_ALONE), 200),
    Scenario("V14", "400,000 CpGs, 2 cohorts, τ = 0; 20 effects of 8 se", Study([1, 1], 0.0, 200, **_SPARSE), 20),
    Scenario(
        "X1",
        "`--correct bacon`: 5 cohorts whose null z have means to 0.4 and sd to 1.4",
        Study(**_BIASED, correct="bacon"),
        30,
    ),
    Scenario("X2", "`--correct gc`: the same, with means of 0", Study(**_BIASED | {"bias": 0.0}, correct="gc"), 30),
    Scenario("X3", "`--correct bacon` where nothing needs it: as V01", Study([1] * 5, 0.0, correct="bacon"), 30),
]
