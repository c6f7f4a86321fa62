"""CellDMC in cohorts of different fractions, with its cell types pooled together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.data import adult_fractions, real_noise
from benchmarks.calibration.studies import CPGS, as_cohort, cases
from benchmarks.calibration.tally import Outcome, Scenario


@dataclass(frozen=True)
class Cohorts:
    """Real-shaped noise, and six types of blood cell whose shares differ between cohorts. Effects are in one type."""

    sizes: Sequence[int] = (120, 200, 300, 450)
    cases: float = 0.5
    shift: float = 0.0
    """The sd between cohorts of an effect on all types alike, as a batch has, over the CpG's noise."""
    by_type: float = 0.0
    """The same of an effect on each type by itself."""
    differing: float = 1.0
    """The share of the CpGs that have those two."""
    relative: float = 0.0
    """The sd between cohorts of a planted effect, over its size."""
    planted: float = 0.03
    effect: float = 2.5
    cpgs: int = CPGS

    def draw(self, rng: np.random.Generator, classic: Sequence[bool]) -> tuple[list[list[xr.Dataset]], np.ndarray]:
        """Each cohort's result for each value of ``classic``, and the mean effects (cpg × type)."""
        shape, sd = (self.cpgs, 6), rng.lognormal(np.log(0.025), 0.5, (self.cpgs, 1))
        chosen = (rng.integers(6, size=sd.shape) == np.arange(6)) & (rng.random(sd.shape) < self.planted)
        truth, differing = (
            chosen * sd * self.effect * rng.choice([-1, 1], sd.shape),
            rng.random(sd.shape) < self.differing,
        )
        results = []
        for number, size in enumerate(self.sizes):
            fractions = adult_fractions(rng, size) * rng.lognormal(0, 0.2, 6)
            fractions, x = fractions.div(fractions.sum(axis=1), axis=0), cases(round(size * self.cases), size)
            own = truth * rng.normal(1, self.relative, sd.shape)
            own += sd * differing * (rng.normal(0, self.shift, sd.shape) + rng.normal(0, self.by_type, shape))
            noise = real_noise(rng, self.cpgs, size)
            noise *= sd * rng.lognormal(0, 0.15, sd.shape) / noise.std(axis=1, keepdims=True)
            cohort = as_cohort(noise + own @ (fractions.to_numpy() * x[:, None]).T, {"x": x})
            cohort = cohort.assign_coords(sample=[f"c{number}-{at}" for at in range(size)])
            options = {"phenotype": "x", "fractions": fractions.set_axis(cohort.indexes["sample"]), "quiet": True}
            results.append([cts.celldmc(cohort, classic=each, **options) for each in classic])
        return [list(each) for each in zip(*results, strict=True)], truth

    def __call__(self, rng: np.random.Generator) -> Iterator[Outcome]:
        results, truth = self.draw(rng, (False, True))
        for classic, effects in zip((False, True), results, strict=True):
            pooled = cts.meta(effects, classic=classic, quiet=True)
            yield pooled["joint_p"].values, pooled["joint_fdr"].values, truth.any(axis=1)


SCENARIOS = [
    Scenario(
        "X4", "`meta`'s joint test: 4 cohorts of 120 to 450 with other fractions, no heterogeneity", Cohorts(), 8, 1e-3
    ),
    Scenario("X5", "The same, each cohort shifted by 0.2 sd of the noise", Cohorts(shift=0.2), 8, 1e-3),
    Scenario("X6", "Each type shifted by 1 sd, in a tenth of the CpGs", Cohorts(by_type=1, differing=0.1), 8, 1e-3),
    Scenario("X7", "Effects that differ by half their size; 20% cases", Cohorts(relative=0.5, cases=0.2), 8, 1e-3),
]
