"""The four simulated scenarios of Tong et al. 2024: blood whose lymphocytes change with age."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv, expit

from ctsdask.core.arrays import Float32, Floats, Mask
from ctsdask.core.errors import InputError
from ctsdask.core.names import choose
from ctsdask.core.provenance import fingerprint, ids_fingerprint
from ctsdask.methods.simulation.drawn import drawn_cohort


@dataclass(frozen=True)
class Scenario:
    dmcts_are_markers: bool
    fraction_rises: bool
    """The lymphocytes' share of the cells rises with age."""


SCENARIOS = {
    "i": Scenario(dmcts_are_markers=False, fraction_rises=False),
    "ii": Scenario(dmcts_are_markers=False, fraction_rises=True),
    "iii": Scenario(dmcts_are_markers=True, fraction_rises=False),
    "iv": Scenario(dmcts_are_markers=True, fraction_rises=True),
}
TYPES = ("granulocyte", "monocyte", "lymphocyte")

_LOW = (10, 40)  # the beta distribution of a low value; a high one is its mirror image
_AGES = (30, 75)
_LEVELS = 2**16
_LEAST_CPGS = 100


@dataclass(frozen=True)
class _Blood:
    """Draws each cell type's β in each sample, and mixes them."""

    high: Mask
    """cpg × type."""
    dmct: Mask
    ages: Floats
    fractions: Float32
    """type × sample."""

    def __call__(self, start: int, stop: int, random: np.random.Generator) -> Float32:
        pure = _pure(self.high[start:stop], len(self.ages), random)
        dmct = self.dmct[start:stop]
        pure[dmct, -1] = _aged(self.ages, random.normal(0, 0.1, (dmct.sum(), len(self.ages))))
        return np.einsum("cts,ts->cs", pure, self.fractions)


def scenario_cohort(name: str, cpgs: pd.Index, samples: int, seed: int, tissue_seed: int, missing: float) -> xr.Dataset:
    """A tenth of the CpGs mark each type, and about a tenth are age-DMCTs. ``simulate`` describes the result."""
    name = choose(name, SCENARIOS, "scenario")
    scenario, each = SCENARIOS[name], len(cpgs) // 10
    if len(cpgs) < _LEAST_CPGS:
        raise InputError(f"A scenario needs at least {_LEAST_CPGS} CpGs, not {len(cpgs)}.")
    role = np.random.default_rng([tissue_seed, 2]).permutation(len(cpgs))
    marked = role // each
    high = (marked[:, None] < len(TYPES)) & (marked[:, None] != np.arange(len(TYPES)))
    dmct = (marked == 2) & (role % each < each * 9 // 10) if scenario.dmcts_are_markers else marked == 3

    random = np.random.default_rng([seed, 3])
    ages = random.uniform(*_AGES, samples).round(1)
    if scenario.fraction_rises:
        lymphocytes = random.normal(0.30 + 0.004 * (ages - 52), 0.05)
    else:
        lymphocytes = random.normal(0.30, 0.08, samples)
    minor = np.clip([random.normal(0.07, 0.02, samples), lymphocytes], 0.01, [[0.2], [0.75]])
    fractions = np.vstack([1 - minor.sum(axis=0), minor])

    sheet = pd.DataFrame({"age": ages}, index=pd.Index([f"S{seed}_{number:04d}" for number in range(samples)]))
    token = fingerprint([name, ids_fingerprint(cpgs), samples, seed, tissue_seed, missing])
    cohort = drawn_cohort(_Blood(high, dmct, ages, fractions.astype(np.float32)), cpgs, sheet, token, seed, missing)
    # The true curve is a logistic one; the truth given is the line nearest to it.
    years = np.linspace(*_AGES)
    slope, middle = np.polyfit(years - years.mean(), _aged(years, 0), 1)
    profile, effect = np.where(high, _LOW[1], _LOW[0]) / sum(_LOW), np.zeros(high.shape)
    profile[dmct, -1], effect[dmct, -1] = middle, slope
    return cohort.assign_coords(cell_type=list(TYPES)).assign(
        fraction=(("sample", "cell_type"), fractions.T),
        profile=(("cpg", "cell_type"), profile),
        age_effect=(("cpg", "cell_type"), effect),
        marker=("cpg", high.any(axis=1) & ~dmct),
    )


def measured_reference(true: pd.DataFrame, samples: int, random: np.random.Generator) -> pd.DataFrame:
    """A scenario's reference as it would be measured: the mean of sorted cells from other people."""
    means = _pure(true.to_numpy() > 0.5, samples, random).mean(axis=-1, dtype=float)
    return pd.DataFrame(means, index=true.index, columns=true.columns)


def _pure(high: Mask, samples: int, random: np.random.Generator) -> Float32:
    """β within each pure cell type (cpg × type × sample)."""
    values = _quantiles()[random.integers(_LEVELS, size=(*high.shape, samples), dtype=np.uint16)]
    values[high] = 1 - values[high]
    return values


@cache
def _quantiles() -> Float32:
    """Looking a draw up here is many times faster than making it."""
    return betaincinv(*_LOW, (np.arange(_LEVELS) + 0.5) / _LEVELS).astype(np.float32)


def _aged(ages: Floats, noise: Floats | float) -> Floats:
    return expit(np.log(2) * (np.log2(0.1 / 0.9) + 0.1 * (ages - 30) + noise))
